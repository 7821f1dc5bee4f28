"""The span table built a span at a time, for formats that arrive as parsed JSON."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import polars as pl

from tailgate_collector.decode import validity, values
from tailgate_collector.decode.follows import mark_follows
from tailgate_collector.decode.limits import MAX_ATTRIBUTE_BYTES, MAX_NAME_BYTES
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.span_table import SCHEMA, Decoded

Json = dict[str, Any]

_NUMBER = re.compile(r"[+-]?[0-9]{1,40}(\.[0-9]{0,40})?([eE][+-]?[0-9]{1,2})?")


class Rows:
    """Collects valid spans and counts the others."""

    def __init__(self) -> None:
        self._rows: list[tuple[Any, ...]] = []
        self.refused: Counter[str] = Counter()
        self.text_size = 0  # roughly, for those who bound their memory
        self.repeated = 0  # the part of that in resources, which spans share until `take`

    def __len__(self) -> int:
        return len(self._rows)

    def add_each(self, spans: list[Any], add: Callable[[Json], None]) -> None:
        """Calls `add` on each span, and counts those for which it raises `BadSpan`."""
        for span in spans:
            try:
                add(as_object(span))
            except BadSpan as bad:
                self.refused[bad.args[0]] += 1

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Counts one span as refused if the block raises `BadSpan`."""
        try:
            yield
        except BadSpan as bad:
            self.refused[bad.args[0]] += 1

    def add(
        self,
        *,
        ids: tuple[int, int, int],
        times: tuple[int, int],
        name: str,
        kind: int,
        status: int,
        attributes: values.Attributes,
        resource: str,
        follows: bool = False,
        status_message: str = "",
        trace_state: str = "",
        scope: str = "",
        events: list[Json] | None = None,
        dropped_events: int = 0,
        links: list[Json] | None = None,
    ) -> None:
        """Adds a span. `ids` come from `checked_ids`; `resource` is already JSON."""
        validity.check_times(*times)
        trace_id, span_id, parent_id = ids
        attributes_json = values.to_json(attributes)
        events_json = values.to_json(events) if events else None
        self.text_size += len(attributes_json) + len(events_json or "") + len(resource)
        self.repeated += len(resource)
        self._rows.append(
            (
                *divmod(trace_id, 2**64),
                span_id,
                parent_id,
                follows,
                values.text(name, MAX_NAME_BYTES),
                kind,
                *times,
                status,
                attributes_json,
                resource,
                values.text(status_message, MAX_ATTRIBUTE_BYTES) if status_message else None,
                values.text(trace_state, MAX_NAME_BYTES) if trace_state else None,
                values.text(scope, MAX_NAME_BYTES) if scope else None,
                events_json,
                dropped_events or None,
                values.to_json(links) if links else None,
                None,
            )
        )

    def take(self) -> Decoded:
        """Everything added since the last call."""
        columns = list(zip(*self._rows, strict=True))
        spans = pl.DataFrame(columns, SCHEMA, orient="col") if columns else SCHEMA.to_frame()
        decoded = Decoded(mark_follows(spans), self.refused)
        self._rows, self.refused = [], Counter()
        self.text_size = self.repeated = 0
        return decoded


def checked_ids(trace: int | None, span: int | None, parent: int | None) -> tuple[int, int, int]:
    if not trace:
        raise BadSpan(validity.BAD_TRACE_ID)
    if not span:
        raise BadSpan(validity.BAD_SPAN_ID)
    if parent is None:
        raise BadSpan(validity.BAD_PARENT_ID)
    return trace, span, parent


def derived_id(*parts: object, size: int = 8) -> int:
    """An id for a span that has none of its own, the same on every import."""
    digest = hashlib.blake2b(ascii(parts).encode(), digest_size=size).digest()
    return int.from_bytes(digest) or 1


def event(name: str, time_ns: int, attributes: values.Attributes) -> Json:
    return {
        "name": values.text(name, MAX_NAME_BYTES),
        "time_ns": time_ns if 0 <= time_ns < 2**63 else 0,
        "attributes": attributes,
    }


def link(trace_id: int | None, span_id: int | None, attributes: values.Attributes) -> Json:
    return {
        "trace_id": f"{trace_id or 0:032x}",
        "span_id": f"{span_id or 0:016x}",
        "attributes": attributes,
    }


# Null stands for an absent field in each of these, and any other type refuses the span.


def as_object(value: Any) -> Json:
    if isinstance(value, dict):
        return value
    if value is not None:
        raise BadSpan(validity.WRONG_TYPE)
    return {}


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if value is not None:
        raise BadSpan(validity.WRONG_TYPE)
    return []


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is not None:
        raise BadSpan(validity.WRONG_TYPE)
    return ""


def as_integer(value: Any, scale: int = 1) -> int:
    """A number, or one in a string, times `scale`, with any fraction left over dropped."""
    if type(value) is int:
        return value * scale
    if isinstance(value, str) and len(value) <= 20 and value.isdecimal():
        return int(value) * scale
    if isinstance(value, str | float) and _NUMBER.fullmatch(str(value)):
        return int(Decimal(str(value)) * scale)
    if value is not None:
        raise BadSpan(validity.WRONG_TYPE)
    return 0


def as_count(value: Any) -> int | None:
    return None if value is None else as_integer(value)


def as_nanoseconds(seconds: Any) -> int:
    length_ns = as_integer(seconds, 10**9)
    if length_ns < 0:
        raise BadSpan(validity.ENDS_BEFORE_START)
    if length_ns >= 2**63:
        raise BadSpan(validity.TOO_LONG)
    return length_ns

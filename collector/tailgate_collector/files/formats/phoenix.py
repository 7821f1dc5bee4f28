"""Arize Phoenix: the spans of its API, and the rows of `get_spans_dataframe` however saved."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

from tailgate_collector.decode import values
from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.limits import MAX_NESTING
from tailgate_collector.decode.rows import Json, as_list, as_object, as_text, checked_ids, event
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files import fields
from tailgate_collector.files.formats.otlp_json import add_resources
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.json_pieces import Split
from tailgate_collector.files.literals import parse_literal
from tailgate_collector.span_table import STATUSES, Kind

_SPAN_KIND = "openinference.span.kind"
_PREFIX = "attributes."
_COUNT = re.compile(r"([0-9]{1,18})[.,]0")  # as pandas saves a column with gaps
_PRINTED = re.compile(r"\[?\{'")  # an object in a CSV cell


class Phoenix(JsonFormat):
    name = "Phoenix"
    splits: ClassVar = {"data": Split()}

    def matches(self, document: Json) -> bool:
        spans = _spans(document)
        return bool(spans) and (_is_span(spans[0]) or _is_otlp(spans[0]))

    def add(self, document: Json) -> None:
        spans = _spans(document)
        if _is_otlp(spans[0]):
            add_resources([{"scopeSpans": [{"spans": spans}]}], self.rows)
        else:
            self.rows.add_each(spans, self._add_span)

    def _add_span(self, span: Json) -> None:
        context = fields.mapping(span, "context")
        trace_id, span_id = (
            span.get(f"context.{key}") or context.get(key) or span.get(key)
            for key in ("trace_id", "span_id")
        )
        self.rows.add(
            ids=checked_ids(
                fields.trace_id(trace_id), any_id(span_id, 8), any_id(span.get("parent_id"), 8)
            ),
            times=fields.interval(span.get("start_time"), span.get("end_time")),
            name=as_text(span.get("name")),
            kind=Kind.INTERNAL.value,
            status=STATUSES.get(as_text(span.get("status_code")).lower(), 0),
            status_message=as_text(span.get("status_message")),
            attributes=_attributes(span),
            resource="{}",
            events=self._events(span.get("events")),
        )

    def _events(self, written: Any) -> list[Json]:
        try:
            listed = as_list(parse_literal(written) if isinstance(written, str) else written)
            return [_event(as_object(item)) for item in listed]
        except (ValueError, BadSpan):
            self.origin.counts["spans whose events, such as a first token, are unreadable"] += 1
            return []


def _spans(document: Json) -> list[Any]:
    data = document.get("data")
    return data if isinstance(data, list) else [document]


def _is_span(span: Any) -> bool:
    if not isinstance(span, dict) or "start_time" not in span:
        return False
    return "context.trace_id" in span or ("context" in span and "span_kind" in span)


def _is_otlp(span: Any) -> bool:
    """As the route `spans/otlpv1` gives it."""
    return isinstance(span, dict) and span.keys() >= {"span_id", "start_time_unix_nano", "events"}


def _attributes(span: Json) -> values.Attributes:
    nested = dict(fields.mapping(span, "attributes"))
    for column, value in span.items():
        if column.startswith(_PREFIX):
            nested[column.removeprefix(_PREFIX)] = _cell(column, value)
    attributes = fields.present(dict(_flattened(nested)))
    if (kind := as_text(span.get("span_kind"))) not in ("", "UNKNOWN"):
        attributes.setdefault(_SPAN_KIND, values.plain(kind))
    return attributes


def _cell(column: str, value: Any) -> Any:
    if ".token_count." in column and (count := _COUNT.fullmatch(str(value))):
        return int(count[1])
    if isinstance(value, str) and _PRINTED.match(value):
        with suppress(ValueError):
            return parse_literal(value)
    return value


def _flattened(nested: Json, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Phoenix nests attributes at their dots. This gives them back the names they were sent by."""
    for key, value in nested.items():
        members = value
        if isinstance(value, list) and value and isinstance(value[0], dict):
            members = {str(index): item for index, item in enumerate(value)}
        if isinstance(members, dict) and depth < MAX_NESTING:
            yield from _flattened(members, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def _event(item: Json) -> Json:
    attributes = fields.present(dict(_flattened(fields.mapping(item, "attributes"))))
    return event(as_text(item.get("name")), fields.time_ns(item.get("timestamp")), attributes)

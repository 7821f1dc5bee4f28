"""Finds a trace by its id, in whatever form that was copied."""

import re
from collections.abc import Iterator

from tailgate_analysis.text import counted, listed
from tailgate_analysis.traces.lists import Request
from tailgate_budgets import TailgateError
from tailgate_sql.read import Filter, Reader

_TRACEPARENT = re.compile(r"(?i)(?:traceparent\W+)?[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-\w\w\W*")
_LONGEST = 1000


class NoRequest(TailgateError):
    """The trace has spans, but none of them is a request."""

    def __init__(self, spans: list[str], trace_id: str) -> None:
        super().__init__(
            f"the trace {trace_id} has {counted(len(spans), 'span')} "
            f"({listed(dict.fromkeys(spans), 4)}) but no request: its root span has not arrived, "
            "or a rule ignores it. `tailgate doctor` looks for lost roots"
        )
        self.trace_id = trace_id


def find_requests(reader: Reader, typed: str) -> tuple[Filter, list[Request]]:
    """The trace, and its requests from the longest down."""
    for number in dict.fromkeys(filter(None, _readings(typed[:_LONGEST]))):
        in_trace = reader.in_trace(*divmod(number, 2**64))
        if requests := reader.requests(in_trace, order_by=["-duration"]).to_dicts():
            return in_trace, requests
        if len(spans := reader.trace(in_trace)[0]):
            raise NoRequest(spans["name"].to_list(), f"{number:032x}")
    raise TailgateError(
        f"no span is stored for the trace {typed.strip()[:70]!r}; check the id, and that the trace "
        "was sampled and is within retention"
    )


def _readings(typed: str) -> Iterator[int | None]:
    """An import hashes an id that is not hex, so the same is tried here."""
    from tailgate_collector.decode.rows import derived_id
    from tailgate_collector.files.fields import trace_id

    text = typed.strip().strip("\"'")
    if header := _TRACEPARENT.fullmatch(text):
        yield int(header[1], 16)
    yield trace_id(re.sub("(?i)^0x", "", text))
    yield trace_id(text)
    yield trace_id(text.replace("-", ""))
    yield derived_id(text) if text == "0" else None

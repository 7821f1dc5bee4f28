"""Test your own instrumentation: `with capture() as spans: ...`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from opentelemetry.trace import StatusCode

from tailgate import attributes as names
from tailgate._core.span import Span
from tailgate._runtime import runtime

__all__ = ["CapturedSpan", "CapturedSpans", "capture"]


@dataclass(frozen=True)
class CapturedSpan:
    name: str
    trace_id: str
    span_id: str
    parent_span_id: str | None
    start_ns: int
    duration_ms: float
    status: Literal["ok", "error", "cancelled"]
    attributes: dict[str, Any]


class CapturedSpans(list[CapturedSpan]):
    """Finished spans, in the order in which they ended."""

    def names(self) -> list[str]:
        return [span.name for span in self]

    def one(self, name: str) -> CapturedSpan:
        """The only span of this name."""
        found = [span for span in self if span.name == name]
        if len(found) != 1:
            raise AssertionError(f"expected one span named {name!r}, and have {self.names()}")
        return found[0]

    def parent(self, name: str) -> CapturedSpan | None:
        """The parent of the only span of this name, if that was captured too."""
        wanted = self.one(name).parent_span_id
        return next((span for span in self if span.span_id == wanted), None)


@contextmanager
def capture() -> Iterator[CapturedSpans]:
    """Collect the spans of all threads instead of exporting them, even if the SDK is off."""
    spans = CapturedSpans()
    previous, runtime.capture = runtime.capture, lambda span: spans.append(_captured(span))
    runtime.connect()
    try:
        yield spans
    finally:
        runtime.capture = previous
        runtime.connect()


def _captured(span: Span) -> CapturedSpan:
    attributes = span.all_attributes()
    failed = span.status is not None and span.status.status_code is StatusCode.ERROR
    return CapturedSpan(
        name=span.spec.name,
        trace_id=f"{span.trace.id:032x}",
        span_id=f"{span.span_id:016x}",
        parent_span_id=f"{span.parent_id:016x}" if span.parent_id else None,
        start_ns=span.trace.epoch_ns + span.start_ns,
        duration_ms=span.elapsed_ms(span.end_ns),
        status="cancelled" if attributes.get(names.CANCELLED) else "error" if failed else "ok",
        attributes=attributes,
    )

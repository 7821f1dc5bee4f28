"""How good an answer was: scores, now or later, and a cascade's escalations."""

import math
import re
from typing import Any

from opentelemetry import trace as otel

from tailgate import attributes as names
from tailgate._core.context import CURRENT_SPAN, OWN_SPAN, REQUEST, current
from tailgate._core.span import Span, Spec
from tailgate._core.state import state
from tailgate._settings.log import warn_once

_LATE_SCORE = Spec(names.LATE_SCORE_SPAN, {})
_RUNNING: Any = object()  # not None, which `trace_id()` gives outside a request
_TRACE_ID = re.compile(
    r"00-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}"  # a traceparent header
    r"|(?:0x)?([0-9a-f]{1,32})"
    r"|([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)


def trace_id() -> str | None:
    """The running request's trace id, as 32 hex digits; None outside one."""
    context = otel.get_current_span().get_span_context()
    return f"{context.trace_id:032x}" if context.is_valid else None


def score(name: str, value: float, *, trace_id: str | int | None = _RUNNING) -> None:
    """Attach a quality score to the running request, or to those of the trace `trace_id`."""
    try:
        number = float(value)
    except Exception:
        number = math.nan
    key = f"{names.SCORE_PREFIX}{name}"
    if not abs(number) <= names.LARGEST_SCORE:
        warn_once(f"ignoring the score {name!r}: it must be a finite number, of at most 1e15")
    elif state.off:
        return
    elif trace_id is not _RUNNING:
        if (trace := parse_trace_id(trace_id)) is None:
            warn_once(f"ignoring the score {name!r}: its trace_id must be up to 32 hex digits")
        else:
            _send_late(trace, key, number)
    elif (span := _running()) and span.end_ns:  # as in a task that outlives its request
        if span.trace.sampled:
            _send_late(span.trace.id, key, number)
    elif span:
        span.mark(key, number)


def escalated() -> None:
    """Mark the running request as one that a cascade passed on to a larger model."""
    if span := _running():
        span.mark(names.ESCALATED, True)


def parse_trace_id(written: object) -> int | None:
    """From an integer, hex digits, a UUID or a `traceparent` header."""
    if type(written) is int:
        return written if 0 < written < 2**128 else None
    match = _TRACE_ID.fullmatch(str(written).strip().lower())
    return (int(match[match.lastindex or 0].replace("-", ""), 16) or None) if match else None


def _running() -> Span | None:
    context = current()
    span: Span | None = context.get(REQUEST) or context.get(OWN_SPAN)
    return span


def _send_late(trace: int, key: str, number: float) -> None:
    """Whatever this process samples: the one that served the request has decided that."""
    parent = otel.SpanContext(trace, 1, False, otel.TraceFlags(otel.TraceFlags.SAMPLED))
    span = Span(_LATE_SCORE, {CURRENT_SPAN: otel.NonRecordingSpan(parent)})
    span.parent_id = 0
    span.mark(key, number)
    span.finish(end_ns=span.start_ns)
    if (request := current().get(REQUEST)) is None or request.end_ns:
        state.after_request()

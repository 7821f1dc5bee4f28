"""A light span that OpenTelemetry accepts as one of its own."""

import math
from collections.abc import Callable, Mapping
from time import perf_counter_ns
from typing import Any

from opentelemetry import trace as otel
from opentelemetry.context import Context

from tailgate import attributes as names
from tailgate._core.context import CURRENT_SPAN, OWN_SPAN, Values, current, switch
from tailgate._core.outcomes import is_control_flow, is_failing_status, response_status
from tailgate._core.state import MAX_ITEMS, MAX_TEXT, state
from tailgate._core.trace import Trace, random_bits

_MAX_TIMED = 10_000  # spans behind one Server-Timing header

Attributes = Mapping[str, Any]
Event = tuple[str, int, Attributes]


class Spec:
    """What all spans from one place in the code have in common."""

    __slots__ = ("attributes", "budget_ns", "kind", "name", "scope", "wire")

    def __init__(
        self,
        name: str,
        attributes: Attributes,
        kind: otel.SpanKind = otel.SpanKind.INTERNAL,
        budget_ns: float = math.inf,
        scope: str = "tailgate",
    ) -> None:
        self.name = name
        self.attributes = attributes
        self.kind = kind
        self.budget_ns = budget_ns
        self.scope = scope
        self.wire = b""  # the encoder's cache


class Span(otel.Span):
    """Starts when made. Times are on the monotonic clock; `trace.epoch_ns` dates them."""

    # Most spans set none of these, and class defaults cost nothing per span.
    status: otel.Status | None = None
    events: tuple[Event, ...] = ()
    links: tuple[otel.Link, ...] = ()
    plain = True  # no status, events or links
    watch: Any = None  # the profiler's

    trace: Trace
    parent_id: int

    def __init__(self, spec: Spec, outer: Values) -> None:
        parent: Any = outer.get(OWN_SPAN)
        if parent is outer.get(CURRENT_SPAN) and parent is not None:
            self.trace = parent.trace
            self.parent_id = parent.span_id
        else:
            self.trace, self.parent_id = _join_trace(outer)
        self.spec = spec
        self.outer: Values | None = outer
        self.span_id = random_bits(64) or 1
        self.tags: dict[str, Any] | None = None
        self.end_ns = 0
        self.start_ns = perf_counter_ns()
        if state.profiler is not None:
            state.profiler.begin(self, outer)

    def inner(self, outer: Values) -> Values:
        """The context in which this span is the current one."""
        return Context({**outer, CURRENT_SPAN: self, OWN_SPAN: self})

    def leave(self) -> None:
        """Give the context back, unless it has moved on, as when a generator is closed late."""
        own = current().get(OWN_SPAN)
        while own is not self:
            if own is None or own.outer is None:
                return
            own = own.outer.get(OWN_SPAN)
        if self.outer is not None:
            switch(self.outer)

    def finish(self, error: BaseException | None = None, end_ns: int = 0) -> None:
        if self.end_ns:
            return
        end_ns = end_ns or perf_counter_ns()
        if error is not None:
            self._note_failure(error)
        if state.profiler is not None and self.watch is not None:
            state.profiler.end(self, self.watch)
        self.end_ns = end_ns
        self.outer = None  # a buffered span must not keep its context alive
        trace = self.trace
        if trace.finished is not None and len(trace.finished) < _MAX_TIMED:
            trace.finished.append(self)
        if trace.sampled:
            state.emit(self)

    def elapsed_ms(self, moment_ns: int = 0) -> float:
        return ((moment_ns or perf_counter_ns()) - self.start_ns) / 1e6

    def all_attributes(self) -> dict[str, Any]:
        return {**self.spec.attributes, **(self.tags or {})}

    def mark(self, key: str, value: object) -> None:
        """Set one of the SDK's own attributes, which no limit may crowd out."""
        if self.end_ns:
            return
        if self.tags is None:
            self.tags = {}
        self.tags[key] = value

    def _note_failure(self, error: BaseException) -> None:
        if isinstance(error, StopIteration | StopAsyncIteration):
            return
        if (isinstance(error, SystemExit) and not error.code) or is_control_flow(error):
            return
        if status := response_status(error):
            self.mark(names.HTTP_STATUS, status)
            if not is_failing_status(status):
                return
        if isinstance(error, TimeoutError) or not isinstance(error, Exception | SystemExit):
            self.mark(names.CANCELLED, True)
        else:
            # Only the type: a message can quote arguments or a prompt.
            self.fail(type(error).__qualname__)

    def fail(self, cause: str) -> None:
        self.mark(names.ERROR_TYPE, cause)
        self.set_status(otel.StatusCode.ERROR, cause)

    # OpenTelemetry's interface

    def end(self, end_time: int | None = None) -> None:
        self.finish(None, end_time - self.trace.epoch_ns if end_time else 0)

    def get_span_context(self) -> otel.SpanContext:
        trace = self.trace
        flags = otel.TraceFlags(trace.flags)
        return otel.SpanContext(trace.id, self.span_id, False, flags, trace.state)

    def is_recording(self) -> bool:
        return self.trace.sampled and not self.end_ns

    def set_attribute(self, key: str, value: Any) -> None:
        tags = self.tags or ()
        if value is not None and (len(tags) < state.max_attributes or key in tags):
            self.mark(key if type(key) is str else str(key), plain_value(value, 0, state.max_text))

    def set_attributes(self, attributes: Attributes) -> None:
        for key, value in attributes.items():
            self.set_attribute(key, value)

    def add_event(
        self, name: str, attributes: Attributes | None = None, timestamp: int | None = None
    ) -> None:
        if not self.end_ns and len(self.events) < state.max_events:
            moment = timestamp or self.trace.epoch_ns + perf_counter_ns()
            given = (attributes or {}).items()
            values = {key: plain_value(value, 0, state.max_text) for key, value in given}
            self.events += ((name, moment, values),)
            self.plain = False

    def add_link(self, context: otel.SpanContext, attributes: Attributes | None = None) -> None:
        if not self.end_ns and len(self.links) < state.max_links:
            self.links += (otel.Link(context, attributes),)
            self.plain = False

    def update_name(self, name: str) -> None:
        if not self.end_ns:
            old = self.spec
            self.spec = Spec(name, old.attributes, old.kind, old.budget_ns, old.scope)

    def set_status(
        self, status: otel.Status | otel.StatusCode, description: str | None = None
    ) -> None:
        if isinstance(status, otel.StatusCode):
            status = otel.Status(status, description)
        if not self.end_ns:
            self.status = status
            self.plain = False

    def record_exception(
        self,
        exception: BaseException,
        attributes: Attributes | None = None,
        timestamp: int | None = None,
        escaped: bool = False,
    ) -> None:
        described = {"exception.type": type(exception).__qualname__, **(attributes or {})}
        self.add_event("exception", described, timestamp)


Begin = Callable[[Spec, Values], Span]


def _join_trace(outer: Values) -> tuple[Trace, int]:
    """The trace and parent id of a span whose parent is absent or not one of ours."""
    state.before_trace()
    parent = outer.get(CURRENT_SPAN)
    context = parent.get_span_context() if parent is not None else None
    if context is None or not context.is_valid:
        return Trace(), 0
    own = outer.get(OWN_SPAN)
    if own is not None and own.trace.id == context.trace_id and not context.is_remote:
        return own.trace, context.span_id
    return Trace(context), context.span_id


def plain_value(value: Any, depth: int = 0, longest: int = MAX_TEXT) -> Any:
    """A bounded snapshot that OTLP can carry, and that keeps no object of the host alive."""
    kind = type(value)
    if kind is bool or kind is float or (kind is int and -(2**63) <= value < 2**63):
        return value
    if kind is str or kind is bytes:
        return value[:longest]
    try:
        if isinstance(value, list | tuple) and not depth:
            return tuple(plain_value(item, 1, longest) for item in value[:MAX_ITEMS])
        if depth < 2 and getattr(value, "shape", None) == ():  # a NumPy or tensor scalar
            return plain_value(value.item(), 2, longest)
        return str(value)[:longest]
    except Exception:
        return f"<{kind.__qualname__}>"

"""The span of an action."""

from functools import lru_cache
from time import perf_counter_ns
from typing import Any
from weakref import ref

from opentelemetry.context import Context
from opentelemetry.trace import SpanKind

from tailgate import attributes as names
from tailgate._core.ceilings import file_ceilings
from tailgate._core.context import CURRENT_SPAN, OWN_SPAN, REQUEST, SESSION, Values
from tailgate._core.loop_lag import LoopLag, monitor
from tailgate._core.span import Span, Spec
from tailgate._core.state import state
from tailgate._frames.output import STREAM_ERROR, Output
from tailgate._settings.log import warn_once

_MAX_OPEN = 10_000
_UNSAMPLED = (
    "a request was not recorded, because its caller's traceparent says that it is not sampled; "
    "to record such requests, set OTEL_TRACES_SAMPLER=always_on"
)


class Request(Span):
    renamable = False  # true for the middleware's, until an action inside it lends its name
    output: Output | None = None  # once it streams
    session_id = ""
    next_report_ns = 0  # the age at which the exporter next says that it is still running
    loop_lag: LoopLag | None = None

    def __init__(self, spec: Spec, outer: Values) -> None:
        Span.__init__(self, spec, outer)
        enclosing: Request | None = outer.get(REQUEST)
        self.enclosing = enclosing if enclosing and not enclosing.end_ns else None
        if outer.get(SESSION):
            self.join_session(outer[SESSION][-1])
        elif self.enclosing:
            self.join_session(self.enclosing.session_id)
        if state.cold:
            state.cold = False
            self.mark(names.COLD_START, True)
        if self.trace.sampled:
            if len(state.open_requests) < _MAX_OPEN:
                state.open_requests[self.span_id] = ref(self)
                if lag := monitor.begin(self):
                    self.loop_lag, self.lags_at_start = lag, lag.totals()
        elif self.trace.remote_parent and state.follow_parent and not self.enclosing:
            state.unsampled += 1
            warn_once(_UNSAMPLED)

    def inner(self, outer: Values) -> Values:
        return Context({**outer, CURRENT_SPAN: self, OWN_SPAN: self, REQUEST: self})

    def finish(self, error: BaseException | None = None, end_ns: int = 0) -> None:
        if not self.end_ns:
            state.open_requests.pop(self.span_id, None)
            if self.loop_lag is not None:
                self.loop_lag.end(self, self.lags_at_start)
            if self.output is not None:
                end_ns = end_ns or perf_counter_ns()
                error = self._end_output(self.output, error)
            Span.finish(self, error, end_ns)
            if self.enclosing is None or self.enclosing.end_ns:
                state.after_request()

    def join_session(self, session_id: str) -> None:
        if session_id:
            self.session_id = session_id
            self.mark(names.SESSION, session_id)

    def start_output(self, *, from_wire: bool) -> Output:
        self.mark(names.STREAMING, True)
        self.output = Output(from_wire=from_wire)
        return self.output

    def _end_output(self, output: Output, error: BaseException | None) -> BaseException | None:
        fault, is_whole = output.ending()
        self.output = None
        for key, value in output.facts(self.start_ns).items():
            self.mark(key, value)
        has_left = isinstance(error, GeneratorExit)
        if fault == STREAM_ERROR or (fault and error is None):
            self.fail(fault)
        # A client that hangs up at the last frame, as OpenAI's does, has missed nothing.
        return None if has_left and (is_whole or fault == STREAM_ERROR) else error

    def action_spec(self) -> Spec:
        return self.spec

    def ceiling_ns(self) -> float:
        if file_ceilings.actions:
            return file_ceilings.ceiling_ns(self.action_spec(), None)
        return self.spec.budget_ns

    def remaining_ns(self) -> float:
        own = self.ceiling_ns() - (perf_counter_ns() - self.start_ns)
        return min(own, self.enclosing.remaining_ns()) if self.enclosing else own

    def mark_moment(self, key: str) -> None:
        """Record now as the first token or first output; only the first call counts."""
        if key not in (self.tags or ()):
            self.mark(key, self.elapsed_ms())
            self.mark(names.STREAMING, True)


class Alias(Span):
    """An action directly inside the middleware: that same request, which the middleware ends."""

    def __init__(self, spec: Spec, outer: Values, request: Request) -> None:
        request.renamable = False
        request.spec = _of_kind(spec, request.spec.kind)
        self.request = request
        self.spec, self.outer = spec, outer
        self.trace, self.span_id, self.tags = request.trace, request.span_id, request.tags
        self.start_ns, self.end_ns = request.start_ns, 0
        if state.profiler is not None:
            state.profiler.begin(self, outer)

    def inner(self, outer: Values) -> Values:
        between = outer.get(CURRENT_SPAN)  # other instrumentation's span stays the parent
        current = self if between is self.request else between
        return Context({**outer, CURRENT_SPAN: current, OWN_SPAN: self})

    def finish(self, error: BaseException | None = None, end_ns: int = 0) -> None:
        if state.profiler is not None and self.watch is not None:
            state.profiler.end(self, self.watch)
        self.end_ns, self.outer = perf_counter_ns(), None

    def mark(self, key: str, value: object) -> None:
        self.request.mark(key, value)

    def add_event(self, *args: Any, **kwargs: Any) -> None:
        self.request.add_event(*args, **kwargs)

    def add_link(self, *args: Any, **kwargs: Any) -> None:
        self.request.add_link(*args, **kwargs)

    def set_status(self, *args: Any, **kwargs: Any) -> None:
        self.request.set_status(*args, **kwargs)


@lru_cache(maxsize=4096)
def _of_kind(spec: Spec, kind: SpanKind) -> Spec:
    return Spec(spec.name, spec.attributes, kind, spec.budget_ns)


def begin_action(spec: Spec, outer: Values) -> Span:
    own = outer.get(OWN_SPAN)
    if isinstance(own, Request) and own.renamable and not own.end_ns:
        return Alias(spec, outer, own)
    return Request(spec, outer)

"""The span of an action."""

from time import perf_counter_ns

from opentelemetry.context import Context

from tailgate import attributes as names
from tailgate._context import CURRENT_SPAN, OWN_SPAN, REQUEST, Values
from tailgate._span import Span, Spec
from tailgate._state import state


class Request(Span):
    def __init__(self, spec: Spec, outer: Values) -> None:
        Span.__init__(self, spec, outer)
        enclosing: Request | None = outer.get(REQUEST)
        self.enclosing = enclosing if enclosing and not enclosing.end_ns else None
        if state.cold:
            state.cold = False
            self.mark(names.COLD_START, True)

    def inner(self, outer: Values) -> Values:
        return Context({**outer, CURRENT_SPAN: self, OWN_SPAN: self, REQUEST: self})

    def finish(self, error: BaseException | None = None, end_ns: int = 0) -> None:
        if not self.end_ns:
            Span.finish(self, error, end_ns)
            if self.enclosing is None or self.enclosing.end_ns:
                state.after_request()

    def remaining_ns(self) -> float:
        own = self.spec.budget_ns - (perf_counter_ns() - self.start_ns)
        return min(own, self.enclosing.remaining_ns()) if self.enclosing else own

    def mark_moment(self, key: str) -> None:
        """Record now as the first token or first output; only the first call counts."""
        if key not in (self.tags or ()):
            self.mark(key, self.elapsed_ms())
            self.mark(names.STREAMING, True)

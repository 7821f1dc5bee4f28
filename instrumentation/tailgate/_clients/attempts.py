"""The attempts of one call: each that failed is a step, and so is the wait after it."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter_ns

from opentelemetry import context

from tailgate import attributes as names
from tailgate._core.context import current
from tailgate._core.span import Span, Spec
from tailgate._llm.call import CallSpan

ATTEMPTS = context.create_key("tailgate-attempts")

_RETRY = Spec("retry", {names.STEP: "retry"})
_RETRY_WAIT = Spec("retry_wait", {names.STEP: "retry_wait"})


class Attempts:
    def __init__(self, span: CallSpan, propagate: bool) -> None:
        self._span = span
        self._propagate = propagate
        self._began_ns = span.start_ns
        self.status_code: int | None = None

    def begin(self) -> dict[str, str]:
        """Note that an attempt goes out now, and return the trace headers for it."""
        self._began_ns, self.status_code = perf_counter_ns(), None
        self._span.sent()
        if not self._propagate:
            return {}
        trace = self._span.trace
        headers = {"traceparent": f"00-{trace.id:032x}-{self._span.span_id:016x}-{trace.flags:02x}"}
        if trace.state:
            headers["tracestate"] = trace.state.to_header()
        return headers

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Surrounds the pause before another attempt, which shows that the last one failed."""
        failed = Span(_RETRY, current())
        failed.start_ns = self._began_ns
        failed.set_attribute("http.response.status_code", self.status_code)
        failed.finish()
        wait = Span(_RETRY_WAIT, current())
        try:
            yield
        except BaseException as error:
            wait.finish(error)
            raise
        wait.finish()
        self._began_ns = wait.end_ns
        self._span.sent()

"""The span of a web request, shared by the ASGI and WSGI middleware."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from opentelemetry import trace as otel
from opentelemetry.context import Context

from tailgate import attributes as names
from tailgate._core.context import CURRENT_SPAN, OWN_SPAN, Values, current
from tailgate._core.lifecycle import watch_sigterm
from tailgate._core.outcomes import CANCELLED_STATUS, is_failing_status
from tailgate._core.request import Request
from tailgate._core.span import Spec
from tailgate._core.state import state
from tailgate._core.trace import random_bits
from tailgate._settings.log import warn_once
from tailgate._web.server_timing import server_timing

SEEN = "tailgate.seen"  # in a scope or environ, so that a second middleware stands aside

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"}
_UNMATCHED = "(unmatched)"
_MAX_NAME = 256


class Middleware:
    def __init__(self, server_timing: bool, exclude: str | Iterable[str]) -> None:
        from opentelemetry import propagate  # slow to import, and only servers need it

        self._extract = propagate.extract
        self._server_timing = server_timing
        patterns = [exclude] if isinstance(exclude, str) else exclude or ()
        either = "|".join(fnmatch.translate(str(pattern)) for pattern in patterns)
        self._excluded = re.compile(either or "(?!)").match
        if not state.off:
            watch_sigterm()

    def _unrecorded(self) -> Values:
        """The context for an excluded path, in which steps and model calls record nothing."""
        unsampled = otel.SpanContext(random_bits(128) or 1, 1, False, otel.TraceFlags(0))
        return Context(
            {**current(), CURRENT_SPAN: otel.NonRecordingSpan(unsampled), OWN_SPAN: None}
        )

    def _caller(self, headers: Mapping[str, str]) -> Values:
        """The context to start in: an enclosing server span's, or else the one in the headers."""
        outer = current()
        own = outer.get(OWN_SPAN)
        if own is not None and own.end_ns:  # left by an earlier request on this connection
            outer = Context()
        if _has_local_parent(outer):
            return outer
        try:
            return self._extract(headers, Context(outer))
        except Exception as error:
            warn_once(f"cannot read a request's trace headers: {type(error).__name__}")
            return outer


class WebRequest(Request):
    """Ends with the response's last byte, and is named once the framework has routed it."""

    renamable = True
    failed = False  # by its status

    def __init__(
        self, method: str, find_route: Callable[[int], str | None], outer: Values, timing: bool
    ) -> None:
        self._method = method if method in _METHODS else "HTTP"
        self._find_route: Callable[[int], str | None] | None = find_route
        self._status = 0
        self._unsent: int | None = None  # bytes, if the response declares its length
        self.complete = False
        kind = otel.SpanKind.INTERNAL if _has_local_parent(outer) else otel.SpanKind.SERVER
        Request.__init__(self, _spec(self._method, _UNMATCHED, kind), outer)
        self.mark(names.HTTP_METHOD, self._method)
        if timing:
            self.trace.finished = []

    @property
    def streaming(self) -> bool:
        return names.STREAMING in (self.tags or ())

    def action_spec(self) -> Spec:
        if find_route := self._find_route:
            try:
                route = find_route(self._status)
            except Exception as error:
                route = None
                warn_once(f"cannot tell a request's route: {type(error).__name__}")
            if route:
                self._find_route = None
                self.mark(names.HTTP_ROUTE, route)
                if self.renamable:
                    self.spec = _spec(self._method, route, self.spec.kind)
        return self.spec

    def respond(self, status: int, headers: Mapping[str, str]) -> str | None:
        """Note the response's head, and return its Server-Timing header if one is wanted."""
        self._status, self.failed = status, is_failing_status(status)
        self.mark(names.HTTP_STATUS, status)
        self.action_spec()
        length = headers.get("content-length", "").strip()
        self._unsent = int(length) if length.isdecimal() else None
        if self._method == "HEAD" or status in (204, 304):
            self._unsent, self.complete = 0, True
        elif self._unsent is None and "text/event-stream" in headers.get("content-type", ""):
            self.mark(names.STREAMING, True)
        steps, self.trace.finished = self.trace.finished, None
        return None if steps is None else server_timing(steps, self.elapsed_ms())

    def note_chunk(self, chunk: bytes, streamed: bool) -> None:
        if self._unsent is not None:
            self._unsent -= len(chunk)
            self.complete = self._unsent <= 0
        elif streamed and not self.end_ns:
            (self.output or self.start_output(from_wire=True)).take(chunk)

    def disconnect(self) -> None:
        self.finish(None if self.complete else GeneratorExit())

    def finish(self, error: BaseException | None = None, end_ns: int = 0) -> None:
        if self.end_ns:
            return
        self.action_spec()
        self._find_route = self.trace.finished = None
        if isinstance(error, Exception) or self.failed:
            self.fail(
                type(error).__qualname__ if isinstance(error, Exception) else str(self._status)
            )
            error = None
        elif self._status == CANCELLED_STATUS:
            self.mark(names.CANCELLED, True)
        Request.finish(self, error, end_ns)


def _has_local_parent(context: Values) -> bool:
    parent = context.get(CURRENT_SPAN)
    if parent is None:
        return False
    identity = parent.get_span_context()
    return bool(identity.is_valid and not identity.is_remote)


@lru_cache(maxsize=4096)
def _spec(method: str, route: str, kind: otel.SpanKind) -> Spec:
    name = f"{method} {route}"[:_MAX_NAME]
    return Spec(name, {names.ACTION: name}, kind)

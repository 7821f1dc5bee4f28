"""Waiting: for a lock, in a job queue, or for a thread of a pool."""

import contextvars
import functools
import re
from collections.abc import Callable
from time import perf_counter_ns, time_ns
from types import TracebackType
from typing import Any, ParamSpec, TypeVar, Unpack

from opentelemetry import trace as otel
from opentelemetry.context import Context

from tailgate import attributes as names
from tailgate._core.context import Values, current, switch
from tailgate._core.scopes import spec_for
from tailgate._core.span import Span, Spec
from tailgate._core.state import state
from tailgate._settings.budgets import Budgets
from tailgate._settings.log import warn_once

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_TICKET = re.compile(r"([0-9a-f]{32})-([0-9a-f]{16})-([0-3])-(\d{1,19})-(\d{0,18})-(.{0,512})")

# Who waits for each lock, by its id. Sets need no lock of their own, which a fork could strand.
_waiting: dict[int, set[int]] = {}


class Ticket(str):
    """Text that any job queue can carry. Within one process it also keeps the whole context."""

    context: Values
    issued_ns: int
    depth: int | None

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def ticket(depth: int | None = None) -> str:
    """Call as a job is enqueued, and send the result along for the worker's `queued(ticket)`."""
    parent = otel.get_current_span().get_span_context()
    issued = Ticket(
        f"{parent.trace_id:032x}-{parent.span_id:016x}-{parent.trace_flags & 3}"
        f"-{time_ns()}-{'' if depth is None else depth}-{parent.trace_state.to_header()}"
    )
    issued.context, issued.issued_ns, issued.depth = current(), perf_counter_ns(), depth
    return issued


class Queued:
    def __init__(self, resource: Any, spec: Spec) -> None:
        self._resource = resource
        self._spec = spec
        self._is_ticket = resource is None or isinstance(resource, str | bytes)
        self._worker_context: Values | None = None

    def __enter__(self) -> Any:
        if self._is_ticket:
            return self._redeem()
        with _Wait(self._resource, self._spec):
            return self._resource.__enter__()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self._is_ticket:
            self._resource.__exit__(kind, error, traceback)
        elif self._worker_context is not None:
            switch(self._worker_context)

    async def __aenter__(self) -> Any:
        if self._is_ticket:
            return self._redeem()
        with _Wait(self._resource, self._spec):
            return await self._resource.__aenter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._is_ticket:
            self.__exit__(kind, error, traceback)
        else:
            await self._resource.__aexit__(kind, error, traceback)

    def _redeem(self) -> None:
        issued = None if state.off or self._resource is None else _read_ticket(self._resource)
        if issued is not None:
            _record_wait(self._spec, issued.context, issued.issued_ns, issued.depth)
            self._worker_context = current()
            switch(issued.context)


def queued(resource: Any, name: str = "queue", **budgets: Unpack[Budgets]) -> Queued:
    """Hold a semaphore or lock for a block, and time the wait for it as a step.

    Given a `ticket` instead, record the wait since it was issued, and run the block as part
    of the request that issued it.
    """
    return Queued(resource, spec_for(Span, name, budgets))


def carry(
    function: Callable[Parameters, Result], *, queue: str | None = None
) -> Callable[Parameters, Result]:
    """Make `function` run within the current request on any thread: `pool.submit(carry(f))`.

    With `queue="queue"`, the wait for a free thread is recorded as a step of that name.
    """
    variables, issued_ns = contextvars.copy_context(), perf_counter_ns()

    def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if queue and not state.off:
            _record_wait(spec_for(Span, queue, {}), current(), issued_ns, None)
        return function(*args, **kwargs)

    @functools.wraps(function)
    def carried(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return variables.copy().run(run, *args, **kwargs)  # `map` runs it on many threads at once

    return carried


class _Wait:
    def __init__(self, lock: object, spec: Spec) -> None:
        self._key = id(lock)
        self._span = None if state.off else Span(spec, current())

    def __enter__(self) -> None:
        if self._span:
            self._waiters = _waiting.setdefault(self._key, set())
            self._span.mark(names.QUEUE_DEPTH, len(self._waiters))
            self._waiters.add(id(self))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._span:
            self._waiters.discard(id(self))
            if not self._waiters:
                _waiting.pop(self._key, None)
            self._span.finish(error)


def _record_wait(spec: Spec, context: Values, since_ns: int, depth: int | None) -> None:
    span = Span(spec, context)
    span.start_ns = min(since_ns, span.start_ns)
    span.set_attribute(names.QUEUE_DEPTH, depth)
    span.finish()


def _read_ticket(text: str | bytes) -> Ticket | None:
    if isinstance(text, Ticket):
        return text
    found = _TICKET.fullmatch(text.decode(errors="replace") if isinstance(text, bytes) else text)
    if found is None:
        warn_once("queued() was given text that is not from tailgate.ticket(); no wait is recorded")
        return None
    trace_id, span_id, flags, issued_at, depth, trace_state = found.groups()
    parent = otel.SpanContext(
        int(trace_id, 16),
        int(span_id, 16),
        True,
        otel.TraceFlags(int(flags)),
        otel.TraceState.from_header([trace_state]),
    )
    issued = Ticket(found.string)
    issued.context = otel.set_span_in_context(otel.NonRecordingSpan(parent), Context())
    issued.issued_ns = perf_counter_ns() - (time_ns() - int(issued_at))
    issued.depth = int(depth) if depth else None
    return issued

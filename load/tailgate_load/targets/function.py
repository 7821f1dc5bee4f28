"""Calls a Python function, away from the generator's own event loop so that it cannot stall it."""

import asyncio
import copy
import inspect
import threading
from collections import defaultdict
from collections.abc import AsyncIterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache
from time import perf_counter_ns
from typing import Any

import polars as pl
from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tailgate import attributes as names
from tailgate.internal import Span, close_async, encode_request, encode_span, runtime
from tailgate_budgets import TailgateError
from tailgate_collector.decode import otlp_protobuf
from tailgate_collector.span_table import Kind
from tailgate_load.inputs.bodies import as_sent
from tailgate_load.inputs.functions import name_of
from tailgate_load.plan import SPANS_PER_WRITE, Function, Plan
from tailgate_load.targets.exchange import OUT_OF_RESOURCES, Exchange

MAX_THREADS = 2_000


class FunctionTarget:
    kind = Kind.INTERNAL

    def __init__(self, plan: Plan, function: Function) -> None:
        if plan.headers or plan.method:
            raise TailgateError("--header and --method need a URL; a function takes only a body")
        self._function, self._keeps_answers = function, plan.score is not None
        self._is_async = any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
            for each in (function, type(function).__call__)
        )
        self.label = f"{getattr(function, '__module__', '')}:{name_of(function)}"
        self.action_names = [name_of(function)]
        self._arguments = [self._arguments_for(as_sent(body)) for body in plan.each_body]
        self._spans: dict[int, dict[str, list[bytes]]] = defaultdict(lambda: defaultdict(list))
        self._count = 0

    async def open(self) -> None:
        """The SDK's spans are stored with the run, so that they need no server."""
        self._earlier_capture, runtime.capture = runtime.capture, self._keep
        runtime.connect()

    async def close(self) -> None:
        runtime.capture = self._earlier_capture
        runtime.connect()

    def own_spans(self) -> Iterator[pl.DataFrame]:
        resource = runtime.exporter.resource() if runtime.exporter else {names.SERVICE: self.label}
        while self._spans:
            request = encode_request(resource, self._spans.pop(next(iter(self._spans))))
            yield otlp_protobuf.to_spans([otlp_protobuf.parse(request)])

    def _keep(self, span: Span) -> None:
        if names.LOAD_STATE_KEY in span.trace.state:  # no other would be told from real traffic
            self._count += 1
            self._spans[self._count // SPANS_PER_WRITE][span.spec.scope].append(encode_span(span))

    async def send(self, exchange: Exchange) -> None:
        done: Future[Any] = Future()
        if self._is_async:
            done = asyncio.run_coroutine_threadsafe(self._call_async(exchange), _functions_loop())
        elif threading.active_count() < MAX_THREADS:
            # Not a pool's thread, for which an exit would wait however long the call hangs.
            threading.Thread(target=self._call, args=(exchange, done), daemon=True).start()
        else:
            exchange.error = OUT_OF_RESOURCES
            return
        if (unfinished := await asyncio.wrap_future(done)) is not None:
            finishing = self._call_async(exchange, unfinished)
            await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(finishing, _functions_loop())
            )

    def _call(self, exchange: Exchange, done: Future[Any]) -> None:
        unfinished = None
        with self._timed(exchange):
            result = self._start(exchange)
            if inspect.isawaitable(result) or isinstance(result, AsyncIterable):
                unfinished = result  # an async function behind a plain wrapper
            elif isinstance(result, Iterator):
                take, pieces = exchange.start_stream(from_wire=False), []
                for piece in result:
                    take(piece)
                    pieces.append(piece)
                    if done.cancelled():
                        break
                self._answer(exchange, _joined(pieces))
            else:
                self._answer(exchange, result)
        if done.set_running_or_notify_cancel():
            done.set_result(unfinished)

    async def _call_async(self, exchange: Exchange, begun: Any = None) -> None:
        with self._timed(exchange):
            result = self._start(exchange) if begun is None else begun
            if inspect.isawaitable(result):
                result = await result
            if isinstance(result, AsyncIterable):
                take, pieces = exchange.start_stream(from_wire=False), []
                try:
                    async for piece in result:
                        take(piece)
                        pieces.append(piece)
                finally:
                    await close_async(result)
                result = _joined(pieces)
            self._answer(exchange, result)

    def _start(self, exchange: Exchange) -> Any:
        positional, named = copy.deepcopy(self._arguments[exchange.body])  # it may change them
        return self._function(*positional, **named)

    def _answer(self, exchange: Exchange, result: Any) -> None:
        exchange.end_ns = perf_counter_ns()
        exchange.answer = result if self._keeps_answers else None

    @contextmanager
    def _timed(self, exchange: Exchange) -> Iterator[None]:
        token = context.attach(TraceContextTextMapPropagator().extract(exchange.trace_headers()))
        try:
            yield
        except (Exception, SystemExit) as error:
            exchange.end_ns, exchange.error = perf_counter_ns(), type(error).__qualname__
        finally:
            exchange.end_stream()
            context.detach(token)

    def _arguments_for(self, body: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """An object's fields are keyword arguments if the function takes them."""
        whole = body.decode(errors="replace") if isinstance(body, bytes) else body
        forms: list[tuple[tuple[Any, ...], dict[str, Any]]] = [
            (() if body is None else (whole,), {})
        ]
        if isinstance(body, dict):
            forms.insert(0, ((), body))
        try:
            signature = inspect.signature(self._function)
        except ValueError:  # some built-in functions have none
            return forms[0]
        for positional, named in forms:
            with suppress(TypeError):
                signature.bind(*positional, **named)
                return positional, named
        raise TailgateError(
            f"{self.label} takes ({', '.join(signature.parameters)}); "
            "give a --body whose fields are those arguments"
        )


def _joined(pieces: list[Any]) -> Any:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


@cache
def _functions_loop() -> asyncio.AbstractEventLoop:
    """One for all runs, because a module's locks and clients stay bound to their first loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tailgate-load-target", daemon=True).start()
    return loop

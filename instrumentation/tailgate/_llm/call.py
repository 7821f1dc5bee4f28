"""One call to a model: a single span that says when its tokens came."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Mapping
from functools import lru_cache
from time import perf_counter_ns
from types import TracebackType
from typing import Any, Self, TypeVar, overload

from opentelemetry import trace as otel

from tailgate import attributes as names
from tailgate._core.context import Values, current, switch
from tailgate._core.span import Span, Spec, plain_value
from tailgate._core.state import state
from tailgate._llm.tokens import TokenClock
from tailgate._llm.usage import is_amount, reported_or_nothing
from tailgate._settings.log import warn_once

Chunk = TypeVar("Chunk")
Response = TypeVar("Response")


class CallSpan(Span):
    """A model call's span, which writes down what was learnt as it ends."""

    clock: TokenClock | None = None
    watched = False  # a wrapped client reports to this span
    outlives_block = False  # its stream ends it, as in `return call.stream(...)`

    def __init__(self, spec: Spec, outer: Values, facts: dict[str, Any]) -> None:
        Span.__init__(self, spec, outer)
        self.facts = facts

    def sent(self) -> None:
        self.facts[names.CALL_SENT_MS] = self.elapsed_ms()

    def finish(self, error: BaseException | None = None, end_ns: int = 0) -> None:
        if self.end_ns:
            return
        end_ns = end_ns or perf_counter_ns()
        if clock := self.clock:
            self.facts.update(clock.timings(self.start_ns))
            if clock.fault:
                self.fail(clock.fault)
            elif error is None and not clock.complete:
                self.mark(names.CANCELLED, True)
        for key, value in self.facts.items():
            self.mark(key, plain_value(value))
        Span.finish(self, error, end_ns)


class ModelCall:
    """What `llm` returns. Enter it just before the request is sent."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._span: CallSpan | None = None
        self._clock: TokenClock | None = None
        self._facts: dict[str, Any] = {}

    def __enter__(self) -> Self:
        if not state.off:
            outer = current()
            self._span = CallSpan(self._spec, outer, self._facts)
            self._span.clock = self._clock
            switch(self._span.inner(outer))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._span is None:
            return
        self._span.leave()
        clock = self._span.clock
        if error is None and clock and not clock.reading:
            self._span.outlives_block = True
        else:
            self._finish(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, traceback)

    def __del__(self) -> None:
        if self._span and self._span.clock is self._clock:
            self._end_with_stream()

    @overload
    def stream(self, chunks: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]: ...
    @overload
    def stream(self, chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]: ...
    def stream(self, chunks: Any) -> Any:
        """Pass the model's chunks on unchanged, timing them. Closing this closes `chunks`."""
        if isinstance(chunks, dict) and "stream" in chunks:  # Bedrock's whole response
            chunks = chunks["stream"]
        clock = self._clock = TokenClock(self._facts)
        if self._span and not (self._span.watched and self._span.clock):
            self._span.clock = clock  # a wrapped client's clock is nearer to the wire
        read = self._read_async if hasattr(chunks, "__aiter__") else self._read
        return read(chunks, clock)

    def response(self, response: Response) -> Response:
        """Record the usage and timings in a response that was not streamed, and return it."""
        self._facts.update(reported_or_nothing(response))
        return response

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        cached_tokens: int | None = None,
        output_tokens: int | None = None,
        reasoning_tokens: int | None = None,
    ) -> None:
        """Record counts that no response carries. Input includes cached; output, reasoning."""
        self._record(
            {
                names.INPUT_TOKENS: input_tokens,
                names.CACHED_TOKENS: cached_tokens,
                names.OUTPUT_TOKENS: output_tokens,
                names.REASONING_TOKENS: reasoning_tokens,
            }
        )

    def timings(
        self,
        *,
        load_ms: float | None = None,
        queue_ms: float | None = None,
        prefill_ms: float | None = None,
        decode_ms: float | None = None,
    ) -> None:
        """Record phases that the engine measured and that no response carries."""
        self._record(
            {
                names.ENGINE_LOAD_MS: load_ms,
                names.ENGINE_QUEUE_MS: queue_ms,
                names.ENGINE_PREFILL_MS: prefill_ms,
                names.ENGINE_DECODE_MS: decode_ms,
            }
        )

    def sent(self) -> None:
        """Mark now as when the request went out, so that earlier attempts are not prefill."""
        if self._span:
            self._span.sent()

    def _record(self, amounts: Mapping[str, object]) -> None:
        for key, given in amounts.items():
            if is_amount(value := plain_value(given)):
                self._facts[key] = value
            elif given is not None:
                warn_once(f"ignoring a value for {key}: it must be a number, 0 or more")

    def _read(self, chunks: Any, clock: TokenClock) -> Generator[Any, None, None]:
        clock.reading, observe = True, None
        try:
            for chunk in chunks:
                observe = observe or clock.observer_for(chunk)
                observe(chunk)
                yield chunk
            clock.exhausted()
        except GeneratorExit:
            if close := getattr(chunks, "close", None):
                close()
            raise
        except BaseException as error:
            self._finish(error)
            raise
        finally:
            self._end_with_stream()

    async def _read_async(self, chunks: Any, clock: TokenClock) -> AsyncGenerator[Any, None]:
        clock.reading, observe = True, None
        try:
            async for chunk in chunks:
                observe = observe or clock.observer_for(chunk)
                observe(chunk)
                yield chunk
            clock.exhausted()
        except GeneratorExit:
            await close_async(chunks)
            raise
        except BaseException as error:
            self._finish(error)
            raise
        finally:
            self._end_with_stream()

    def _end_with_stream(self) -> None:
        if self._span and self._span.outlives_block:
            self._span.finish()

    def _finish(self, error: BaseException | None) -> None:
        if self._span:
            self._span.finish(error)


def llm(
    model: str | None = None, *, provider: str | None = None, operation: str = "chat"
) -> ModelCall:
    """Time one call to a model: `with llm("smol") as call: ... call.stream(chunks)`."""
    return ModelCall(call_spec(str(model or ""), str(provider or ""), str(operation)))


@lru_cache(maxsize=256)
def call_spec(model: str, provider: str, operation: str) -> Spec:
    given = {names.OPERATION: operation, names.REQUEST_MODEL: model, names.PROVIDER: provider}
    attributes = {names.MODEL_CALL: True, **{key: text for key, text in given.items() if text}}
    return Spec(f"{operation} {model}".strip(), attributes, otel.SpanKind.CLIENT)


async def close_async(chunks: Any) -> None:
    if getattr(chunks, "ag_running", False):  # the event loop is closing it already
        return
    close = getattr(chunks, "aclose", None) or getattr(chunks, "close", None)
    if close and inspect.isawaitable(closing := close()):
        await closing

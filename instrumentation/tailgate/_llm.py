"""One call to a model: a single span that says when its tokens came."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Mapping
from functools import lru_cache
from time import perf_counter_ns
from types import TracebackType
from typing import Any, Self, TypeVar, overload

from opentelemetry import trace as otel

from tailgate import attributes as names
from tailgate._context import current, switch
from tailgate._log import warn_once
from tailgate._span import Span, Spec, plain_value
from tailgate._state import state
from tailgate._tokens import TokenClock
from tailgate._usage import is_amount, reported

Chunk = TypeVar("Chunk")
Response = TypeVar("Response")


class ModelCall:
    """What `llm` returns. Enter it just before the request is sent."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._span: Span | None = None
        self._clock: TokenClock | None = None
        self._facts: dict[str, Any] = {}
        self._stream_outlives_block = False

    def __enter__(self) -> Self:
        if not state.off:
            outer = current()
            self._span = Span(self._spec, outer)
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
        if error is None and self._clock and not self._clock.reading:
            self._stream_outlives_block = True  # as in `return call.stream(...)`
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
        if self._stream_outlives_block:
            self._finish(None)

    @overload
    def stream(self, chunks: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]: ...
    @overload
    def stream(self, chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]: ...
    def stream(self, chunks: Any) -> Any:
        """Pass the model's chunks on unchanged, timing them. Closing this closes `chunks`."""
        clock = self._clock = TokenClock(self._facts)
        read = self._read_async if hasattr(chunks, "__aiter__") else self._read
        return read(chunks, clock)

    def response(self, response: Response) -> Response:
        """Record the usage and timings in a response that was not streamed, and return it."""
        try:
            self._facts.update(reported(response))
        except Exception as error:
            warn_once(f"cannot read usage from a {type(response).__name__}: {type(error).__name__}")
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
            self._facts[names.CALL_SENT_MS] = self._span.elapsed_ms()

    def _record(self, amounts: Mapping[str, object]) -> None:
        for key, given in amounts.items():
            if is_amount(value := plain_value(given)):
                self._facts[key] = value
            elif given is not None:
                warn_once(f"ignoring a value for {key}: it must be a number, 0 or more")

    def _read(self, chunks: Any, clock: TokenClock) -> Generator[Any, None, None]:
        clock.reading, observe = True, clock.observe
        try:
            for chunk in chunks:
                observe(chunk)
                yield chunk
            clock.complete = True
        except GeneratorExit:
            if close := getattr(chunks, "close", None):
                close()
            raise
        except BaseException as error:
            self._finish(error)
            raise
        finally:
            if self._stream_outlives_block:
                self._finish(None)

    async def _read_async(self, chunks: Any, clock: TokenClock) -> AsyncGenerator[Any, None]:
        clock.reading, observe = True, clock.observe
        try:
            async for chunk in chunks:
                observe(chunk)
                yield chunk
            clock.complete = True
        except GeneratorExit:
            await _close_async(chunks)
            raise
        except BaseException as error:
            self._finish(error)
            raise
        finally:
            if self._stream_outlives_block:
                self._finish(None)

    def _finish(self, error: BaseException | None) -> None:
        span, clock, end_ns = self._span, self._clock, perf_counter_ns()
        if span is None or span.end_ns:
            return
        if clock:
            self._facts.update(clock.timings(span.start_ns))
            if clock.failed:
                span.set_status(otel.StatusCode.ERROR, "the stream reported an error")
            elif error is None and not clock.complete:
                span.mark(names.CANCELLED, True)
        for key, value in self._facts.items():
            span.mark(key, plain_value(value))
        span.finish(error, end_ns)


def llm(
    model: str | None = None, *, provider: str | None = None, operation: str = "chat"
) -> ModelCall:
    """Time one call to a model: `with llm("smol") as call: ... call.stream(chunks)`."""
    return ModelCall(_spec(str(model or ""), str(provider or ""), str(operation)))


@lru_cache(maxsize=256)
def _spec(model: str, provider: str, operation: str) -> Spec:
    given = {names.OPERATION: operation, names.REQUEST_MODEL: model, names.PROVIDER: provider}
    attributes = {names.MODEL_CALL: True, **{key: text for key, text in given.items() if text}}
    return Spec(f"{operation} {model}".strip(), attributes, otel.SpanKind.CLIENT)


async def _close_async(chunks: Any) -> None:
    if getattr(chunks, "ag_running", False):  # the event loop is closing it already
        return
    close = getattr(chunks, "aclose", None) or getattr(chunks, "close", None)
    if close and inspect.isawaitable(closing := close()):
        await closing

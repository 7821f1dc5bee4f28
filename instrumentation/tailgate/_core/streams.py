"""Keeps a span open while a stream runs, and current only while the stream's own code does."""

import sys
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from time import perf_counter_ns
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from tailgate._core.context import OWN_SPAN, Values, current, switch
from tailgate._core.request import Request
from tailgate._core.span import Span
from tailgate._core.state import ignore, state

# Types of results that are known not to be streams.
plain_types: set[type] = {type(None), bool, int, float, str, bytes, list, tuple, dict}
_MAX_PLAIN_TYPES = 1024

_unfinished: "weakref.WeakSet[Relay]" = weakref.WeakSet()


class Relay:
    """A stream's span and context. Dropping it ends the span, even if the stream never began."""

    def __init__(self, span: Span, outer: Values, streaming: bool = True) -> None:
        self.span = span
        self.place = span.watch.roam() if span.watch else None
        self.handed_over = False
        self.context = span.inner(outer)
        self.paused_ns = perf_counter_ns()
        self.note_output: Callable[[Any], None] | None = None
        if streaming and isinstance(span, Request):
            self.note_output = span.start_output(from_wire=False).take
        _unfinished.add(self)

    def resume(self) -> Values:
        consumer = current()
        switch(self.context)
        self.paused_ns = 0
        if self.place is not None:
            self.place.arrive()
        return consumer

    def pause(self, consumer: Values) -> None:
        self.context = current()
        self.paused_ns = perf_counter_ns()
        if self.place is not None:
            self.place.depart()
        switch(consumer)

    def abandon(self) -> None:
        if not self.span.end_ns and not self.handed_over:
            self.span.finish(GeneratorExit(), self.paused_ns)

    __del__ = abandon


def abandon_streams() -> None:
    """End the streams that are still open as the process exits."""
    for reference in _unfinished.data.copy():  # type: ignore[attr-defined]
        if relay := reference():
            relay.abandon()


def disown_open_spans() -> None:
    """After a fork, the spans that were open are the parent's to report."""
    state.open_requests.clear()
    inherited = [relay.context.get(OWN_SPAN) for relay in _unfinished]
    for span in (*inherited, current().get(OWN_SPAN)):
        while span is not None:
            span.end_ns = span.end_ns or perf_counter_ns()
            span = span.outer.get(OWN_SPAN) if span.outer else None


def sync_relay(source: Any, relay: Relay) -> Generator[Any, Any, Any]:
    advance, value = source.send, None
    try:
        while True:
            consumer = relay.resume()
            try:
                item = advance(value)
            except StopIteration as stop:
                relay.span.finish(value if isinstance(value, GeneratorExit) else None)
                return stop.value
            finally:
                relay.pause(consumer)
            if relay.note_output:
                relay.note_output(item)
            try:
                advance, value = source.send, (yield item)
            except BaseException as thrown:
                advance, value = source.throw, thrown
    except BaseException as error:
        relay.span.finish(error)
        raise
    finally:
        value = None  # a thrown exception refers back to this frame


def async_relay(
    begin: Callable[..., tuple[Any, Relay | None]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """An async generator function that relays what `begin` returns; there is no `yield from`."""

    async def relayed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        source, relay = begin(*args, **kwargs)
        pending, closing = _first_item(source), None
        try:
            while True:
                consumer = relay.resume() if relay else {}
                try:
                    item = await pending
                except StopAsyncIteration:
                    if relay:
                        relay.span.finish(closing)
                    return
                finally:
                    if relay:
                        relay.pause(consumer)
                if relay and relay.note_output:
                    relay.note_output(item)
                try:
                    sent = yield item
                except BaseException as thrown:
                    closing = GeneratorExit() if isinstance(thrown, GeneratorExit) else None
                    pending = source.athrow(thrown)
                else:
                    pending = source.asend(sent)
        except BaseException as error:
            if relay:
                relay.span.finish(error)
            raise
        finally:
            del pending  # a thrown exception refers back to this frame

    return relayed


def _first_item(source: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start `source` unknown to the event loop, which would close it while we are closing it."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=ignore)
    try:
        return source.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


_follow_async = async_relay(lambda source, relay: (source, relay))


def finish_or_follow(span: Span, outer: Values, result: Any, awaited: bool = False) -> Any:
    """End the span, unless its function returned work that is still to run."""
    kind = type(result)
    if kind is GeneratorType:
        return sync_relay(result, Relay(span, outer))
    if kind is AsyncGeneratorType:
        return _follow_async(result, Relay(span, outer))
    if kind is CoroutineType:
        if not awaited:  # an async function behind a decorator that is not
            return _follow_coroutine(result, Relay(span, outer, streaming=False))
    elif body := _body_attribute(kind):
        stream = getattr(result, body, None)
        if type(stream) in (GeneratorType, AsyncGeneratorType):
            setattr(result, body, finish_or_follow(span, outer, stream))
            return result
        if hasattr(stream, "__aiter__"):
            setattr(result, body, finish_or_follow(span, outer, _iterate(stream)))
            return result
    elif len(plain_types) < _MAX_PLAIN_TYPES:
        plain_types.add(kind)
    span.finish()
    return result


def _body_attribute(kind: type) -> str | None:
    """Where a web framework's response keeps a streamed body."""
    for base in kind.__mro__:
        match str(base.__module__).partition(".")[0], base.__name__:
            case ("starlette", "StreamingResponse") | ("sse_starlette", "EventSourceResponse"):
                return "body_iterator"
            case "werkzeug", "Response":
                return "response"
    return None


async def _iterate(stream: Any) -> AsyncGenerator[Any, None]:
    async for item in stream:
        yield item


async def _follow_coroutine(coroutine: Awaitable[Any], relay: Relay) -> Any:
    consumer = relay.span.outer = relay.resume()
    try:
        result = await coroutine
    except BaseException as error:
        relay.span.leave()  # the garbage collector may be closing us from another task
        relay.span.finish(error)
        raise
    relay.pause(consumer)
    relay.handed_over = True
    return finish_or_follow(relay.span, consumer, result, awaited=True)

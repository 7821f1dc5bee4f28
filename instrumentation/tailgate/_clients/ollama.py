"""Hooks for Ollama's client, whose streams send their request only when first read."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial, wraps
from itertools import islice
from typing import Any

from tailgate._clients.target import Target, Wrapping
from tailgate._clients.watch import Watch, enclosing_call
from tailgate._core.context import OWN_SPAN, current
from tailgate._core.state import state
from tailgate._llm.call import close_async
from tailgate._settings.log import warn_once

Begin = Callable[[], Watch]
Send = Callable[[Watch], Any]


def install(client: Any, wrapping: Wrapping) -> None:
    request = client._request

    def find(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Target | None:
        if state.off:
            return None
        try:
            host = client._client.base_url.host
            return wrapping.target(args[1], args[2], kwargs.get("json"), host)
        except Exception as error:
            warn_once(f"cannot time a call of this ollama: {type(error).__name__}")
            return None

    def send(args: tuple[Any, ...], kwargs: dict[str, Any], watch: Watch) -> Any:
        headers = watch.attempts.begin()
        if headers and "headers" not in kwargs and "traceparent" not in client._client.headers:
            return request(*args, **kwargs, headers=headers)
        return request(*args, **kwargs)

    def timed(*args: Any, **kwargs: Any) -> Any:
        if not (target := find(args, kwargs)):
            return request(*args, **kwargs)
        if kwargs.get("stream"):
            return _stream(_when_read(target), partial(send, args, kwargs))
        watch = Watch(target, current())
        with watch:
            response = send(args, kwargs, watch)
        watch.respond(response)
        return response

    async def timed_async(*args: Any, **kwargs: Any) -> Any:
        if not (target := find(args, kwargs)):
            return await request(*args, **kwargs)
        if kwargs.get("stream"):
            return _stream_async(_when_read(target), partial(send, args, kwargs))
        watch = Watch(target, current())
        with watch:
            response = await send(args, kwargs, watch)
        watch.respond(response)
        return response

    client._request = wraps(request)(timed_async if inspect.iscoroutinefunction(request) else timed)


def _when_read(target: Target) -> Begin:
    made_in = current()

    def begin() -> Watch:
        watch = Watch(target, current() if OWN_SPAN in current() else made_in)
        watch.expect_stream()
        return watch

    if enclosing_call(target, made_in):  # the block must learn of the stream before it ends
        watch = begin()
        return lambda: watch
    return begin


def _stream(begin: Begin, send: Send) -> Generator[Any, None, None]:
    watch = begin()
    with watch:
        source = send(watch)
        head = list(islice(source, 1))
    yield from watch.read(source, watch.clock.observe, head)


async def _stream_async(begin: Begin, send: Send) -> AsyncGenerator[Any, None]:
    watch = begin()
    with watch:
        source = await send(watch)
        first = await anext(source, None)
    chunks = watch.read_async(source, watch.clock.observe, [] if first is None else [first])
    try:
        async for chunk in chunks:
            yield chunk
    finally:
        await close_async(chunks)

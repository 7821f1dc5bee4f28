"""Streams that send their request only when first read."""

from collections.abc import AsyncGenerator, Callable, Generator
from itertools import islice
from typing import Any

from tailgate._clients.target import Target
from tailgate._clients.watch import Watch, enclosing_call
from tailgate._core.context import OWN_SPAN, current
from tailgate._llm.call import close_async

Begin = Callable[[], Watch]
Send = Callable[[Watch], Any]


def when_read(target: Target) -> Begin:
    made_in = current()

    def begin() -> Watch:
        watch = Watch(target, current() if OWN_SPAN in current() else made_in)
        watch.expect_stream()
        return watch

    if enclosing_call(target, made_in):  # the block must learn of the stream before it ends
        watch = begin()
        return lambda: watch
    return begin


def lazy_stream(begin: Begin, send: Send) -> Generator[Any, None, None]:
    watch = begin()
    with watch:
        source = send(watch)
        head = list(islice(source, 1))
    yield from watch.read(source, watch.clock.observe, head)


async def lazy_stream_async(begin: Begin, send: Send) -> AsyncGenerator[Any, None]:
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

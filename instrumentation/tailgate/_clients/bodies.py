"""Watches what a client returns, in place, so that it stays the library's own object."""

import json
import weakref
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter_ns
from typing import Any

from tailgate._clients.watch import Watch
from tailgate._llm.tokens import TokenClock
from tailgate._llm.usage import reported_or_nothing

_HOOKED = ("close", "aclose", "iter_bytes", "aiter_bytes")
_MAX_KEPT_BYTES = 16 << 20  # of an answer that is read in pieces


def follow(watch: Watch, result: Any, streamed: bool) -> None:
    raw = vars(result).get("http_response") if hasattr(result, "__dict__") else None
    if raw is None and not streamed:
        watch.respond(result)
    elif raw is not None and not streamed and raw.is_closed:
        watch.respond(_json(raw.content))
    elif raw is None and hasattr(result, "_iterator"):
        follow_chunks(watch, result, "_iterator")
    else:
        _follow_bytes(watch, result.response if raw is None else raw, streamed)


def follow_chunks(watch: Watch, stream: Any, attribute: str) -> None:
    _notice_close(watch, stream.response)
    source = getattr(stream, attribute)
    read = watch.read_async if hasattr(source, "__anext__") else watch.read
    setattr(stream, attribute, read(source, watch.clock.observe))
    watch.expect_stream()


def _follow_bytes(watch: Watch, response: Any, streamed: bool) -> None:
    """Every way to read an HTTP response but `iter_raw` goes through these two methods."""
    body = _Body(watch.clock, streamed)
    watch.before_end = body.finish

    def watching(pieces: Callable[..., Any], read: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            return read(pieces(*args, **kwargs), body.feed)

        return watched

    _notice_close(watch, response)
    response.iter_bytes = watching(response.iter_bytes, watch.read)
    response.aiter_bytes = watching(response.aiter_bytes, watch.read_async)
    if streamed:
        watch.expect_stream()


def _notice_close(watch: Watch, response: Any) -> None:
    watch_ref = weakref.ref(watch)  # so that dropping a stream ends its call at once

    def noticing(close: Callable[[], Any]) -> Callable[[], Any]:
        def closing() -> Any:
            if (watch := watch_ref()) and not watch.fetching:
                if response.is_stream_consumed and not watch.clock.reading:  # by `iter_raw`
                    watch.clock.complete, watch.paused_ns = True, perf_counter_ns()
                watch.abandon()
            return close()

        return closing

    def unhook() -> None:
        """The hooks form a cycle, which would keep the request's body in memory."""
        for name in _HOOKED:
            vars(response).pop(name, None)
        vars(response).update(own)

    own = {name: value for name, value in vars(response).items() if name in _HOOKED}
    response.close, response.aclose = noticing(response.close), noticing(response.aclose)
    watch.after_end = unhook


class _Body:
    """Reads server-sent events, or else one JSON answer, from a body that comes in pieces."""

    def __init__(self, clock: TokenClock, streamed: bool) -> None:
        self._clock = clock
        self._streamed = streamed
        self._kept = bytearray()

    def feed(self, piece: bytes) -> None:
        self._clock.last_chunk_ns = perf_counter_ns()
        if self._streamed:
            self._clock.observe_body(piece)
        elif len(self._kept) <= _MAX_KEPT_BYTES:
            self._kept += piece

    def finish(self) -> None:
        if not self._streamed:
            self._clock.facts.update(reported_or_nothing(_json(self._kept)))
        self._kept.clear()


def _json(text: bytes | bytearray) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None

"""Hooks for Ollama's client, whose streams send their request only when first read."""

import inspect
from functools import partial, wraps
from typing import Any

from tailgate._clients.lazy import lazy_stream, lazy_stream_async, when_read
from tailgate._clients.target import Target, Wrapping
from tailgate._clients.watch import Watch
from tailgate._core.context import current
from tailgate._core.state import state
from tailgate._settings.log import warn_once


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
            return lazy_stream(when_read(target), partial(send, args, kwargs))
        watch = Watch(target, current())
        with watch:
            response = send(args, kwargs, watch)
        watch.respond(response)
        return response

    async def timed_async(*args: Any, **kwargs: Any) -> Any:
        if not (target := find(args, kwargs)):
            return await request(*args, **kwargs)
        if kwargs.get("stream"):
            return lazy_stream_async(when_read(target), partial(send, args, kwargs))
        watch = Watch(target, current())
        with watch:
            response = await send(args, kwargs, watch)
        watch.respond(response)
        return response

    client._request = wraps(request)(timed_async if inspect.iscoroutinefunction(request) else timed)

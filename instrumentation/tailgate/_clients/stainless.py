"""Hooks for the OpenAI, Anthropic and Groq clients, which one generator (Stainless) writes.

Every resource and helper of theirs ends in `client.request`, which holds the retry loop.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial, wraps
from typing import Any

from tailgate._clients.attempts import ATTEMPTS
from tailgate._clients.bodies import follow
from tailgate._clients.target import Wrapping
from tailgate._clients.watch import Watch
from tailgate._core.context import current
from tailgate._core.state import state
from tailgate._settings.log import warn_once

Method = Callable[..., Any]


def install(client: Any, wrapping: Wrapping) -> None:
    client.request = _timed(client, client.request, wrapping)
    # Without any of the rest, calls are still timed.
    for name, around in (
        ("_prepare_request", _sending),
        ("_should_retry", _judging),
        ("_sleep_for_retry", _waiting),
    ):
        if method := getattr(client, name, None):
            setattr(client, name, _surrounded(method, around))
    for name in ("copy", "with_options"):
        if method := getattr(client, name, None):
            setattr(client, name, _copying(method, wrapping))


def _timed(client: Any, request: Method, wrapping: Wrapping) -> Method:
    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Watch | None:
        if state.off:
            return None
        try:
            asked = kwargs.get("options") or args[1]
            target = wrapping.target(asked.method, asked.url, asked.json_data, client.base_url.host)
        except Exception as error:
            warn_once(f"cannot time a call of this {wrapping.library}: {type(error).__name__}")
            return None
        return Watch(target, current()) if target else None

    def timed(*args: Any, **kwargs: Any) -> Any:
        if not (watch := begin(args, kwargs)):
            return request(*args, **kwargs)
        with watch:
            result = request(*args, **kwargs)
        watch.hand_over(partial(follow, streamed=bool(kwargs.get("stream"))), result)
        return result

    async def timed_async(*args: Any, **kwargs: Any) -> Any:
        if not (watch := begin(args, kwargs)):
            return await request(*args, **kwargs)
        with watch:
            result = await request(*args, **kwargs)
        watch.hand_over(partial(follow, streamed=bool(kwargs.get("stream"))), result)
        return result

    return wraps(request)(timed_async if _is_async(request) else timed)


def _surrounded(method: Method, around: Callable[..., AbstractContextManager[None]]) -> Method:
    """`method`, run within `around(attempts, *args)` when it serves a call that is being timed."""

    def scope(args: tuple[Any, ...]) -> AbstractContextManager[None]:
        attempts = current().get(ATTEMPTS)
        return around(attempts, *args) if attempts else nullcontext()

    def call(*args: Any, **kwargs: Any) -> Any:
        with scope(args):
            return method(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with scope(args):
            return await method(*args, **kwargs)

    return wraps(method)(call_async if _is_async(method) else call)


@contextmanager
def _sending(attempts: Any, *args: Any) -> Iterator[None]:
    yield
    trace_headers = attempts.begin()
    with suppress(Exception):
        if "traceparent" not in args[0].headers:
            args[0].headers.update(trace_headers)


@contextmanager
def _judging(attempts: Any, *args: Any) -> Iterator[None]:
    attempts.status_code = getattr(args[0], "status_code", None) if args else None
    yield


@contextmanager
def _waiting(attempts: Any, *_: Any) -> Iterator[None]:
    with attempts.waiting():
        yield


def _copying(copy: Method, wrapping: Wrapping) -> Method:
    @wraps(copy)
    def copying(*args: Any, **kwargs: Any) -> Any:
        return wrapping.wrap(copy(*args, **kwargs), propagate=wrapping.propagate)

    return copying


def _is_async(method: Method) -> bool:
    return any(map(inspect.iscoroutinefunction, (method, inspect.unwrap(method))))

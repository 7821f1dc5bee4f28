"""Checks a hedge's settings, and makes a wrapper of the same kind as its function."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from types import CoroutineType
from typing import Any

from tailgate import attributes as names
from tailgate._core.scopes import Scope, spec_for
from tailgate._core.span import Span, Spec
from tailgate._hedge.race import Policy
from tailgate._hedge.threads import NotStarted, race_threads
from tailgate._llm.call import close_async
from tailgate._settings.log import warn_once
from tailgate.durations import parse_ms

AnyFunction = Callable[..., Any]

_LONGEST_DELAY_MS = 86_400_000


def hedged(
    function: Any,
    name: str | None,
    after: object,
    max_extra: float,
    max_threads: int,
    budgets: Mapping[str, object],
) -> Any:
    if isinstance(function, staticmethod | classmethod):
        inner = hedged(function.__func__, name, after, max_extra, max_threads, budgets)
        return type(function)(inner)
    target = getattr(function, "func", function)  # functools.partial
    label = name or getattr(target, "__name__", type(target).__name__)
    try:
        delay_ms = _checked(after, max_extra, max_threads)
    except ValueError as error:
        warn_once(f"not hedging {label!r}: {error}")
        return Scope(Span, name, budgets)(function) if name or budgets else function
    step = spec_for(Span, label, budgets)
    # Without a name it is part of the step around it, as any other span is.
    stated = step.attributes if name or budgets else {}
    settings = {names.HEDGE_DELAY_MS: delay_ms, names.HEDGE_MAX_EXTRA: float(max_extra)}
    first, second = (Spec(step.name, {names.HEDGE_ATTEMPT: number}) for number in (1, 2))
    where = (getattr(target, part, "") for part in ("__module__", "__qualname__"))
    policy = Policy(
        step.name if name else ":".join(map(str, where)),
        delay_ms,
        max_extra,
        max_threads,
        Spec(step.name, {**stated, **settings}, budget_ns=step.budget_ns),
        (first, second),
    )
    return functools.wraps(function)(_wrapper_for(function)(function, policy))


def _checked(after: object, max_extra: object, max_threads: object) -> float:
    """The delay in milliseconds."""
    delay_ms = 0.0 if after in (0, "0") else parse_ms(after)
    if delay_ms > _LONGEST_DELAY_MS:
        raise ValueError(f"after={after!r} is longer than a day")
    if not isinstance(max_extra, int | float) or not 0 <= max_extra <= 1:
        raise ValueError(f"max_extra={max_extra!r} must be a share from 0 to 1, such as 0.1")
    if not isinstance(max_threads, int) or max_threads < 2:
        raise ValueError(f"max_threads={max_threads!r} must be a whole number, 2 or more")
    return delay_ms


def _wrapper_for(function: AnyFunction) -> Callable[[AnyFunction, Policy], AnyFunction]:
    bodies = (function, type(function).__call__)  # the second is for callable objects
    if any(map(inspect.isasyncgenfunction, bodies)):
        return _async_generator
    if any(map(inspect.isgeneratorfunction, bodies)):
        return _generator
    if any(map(inspect.iscoroutinefunction, bodies)):
        return _coroutine
    return _function


def _function(function: AnyFunction, policy: Policy) -> AnyFunction:
    # Async clients' methods and lambdas look like plain functions until they have been called.
    as_async: AnyFunction | None = None

    def hedging(*args: Any, **kwargs: Any) -> Any:
        nonlocal as_async
        if as_async is None:
            try:
                return race_threads(policy, lambda: function(*args, **kwargs))
            except NotStarted as found:
                is_coroutine = type(found.work) is CoroutineType
                if is_coroutine:
                    found.work.close()
                as_async = (_coroutine if is_coroutine else _async_generator)(function, policy)
        return as_async(*args, **kwargs)

    return hedging


def _generator(function: AnyFunction, policy: Policy) -> AnyFunction:
    def hedging(*args: Any, **kwargs: Any) -> Generator[Any, None, Any]:
        return (yield from race_threads(policy, lambda: function(*args, **kwargs)))

    return hedging


def _coroutine(function: AnyFunction, policy: Policy) -> AnyFunction:
    from tailgate._hedge.tasks import race_tasks  # a program without asyncio need not load it

    async def hedging(*args: Any, **kwargs: Any) -> Any:
        return await race_tasks(policy, lambda: function(*args, **kwargs))

    return hedging


def _async_generator(function: AnyFunction, policy: Policy) -> AnyFunction:
    start = _coroutine(function, policy)

    async def hedging(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        items = await start(*args, **kwargs)
        try:
            async for item in items:
                yield item
        finally:
            await close_async(items)

    return hedging

"""Wrappers that are the same kind of function as the one they time."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

from opentelemetry.context import Context

from tailgate._core.context import CURRENT_SPAN, OWN_SPAN, current, switch
from tailgate._core.span import Begin, Span, Spec
from tailgate._core.state import state
from tailgate._core.streams import Relay, async_relay, finish_or_follow, plain_types, sync_relay

AnyFunction = Callable[..., Any]


def decorate(
    function: AnyFunction, make: Begin, spec: Spec, call: AnyFunction | None = None
) -> AnyFunction:
    """`call`, if given, is called in the place of `function`."""
    bodies = (function, type(function).__call__)  # the second is for callable objects
    if any(map(inspect.isasyncgenfunction, bodies)):
        wrap = _async_generator
    elif any(map(inspect.isgeneratorfunction, bodies)):
        wrap = _generator
    elif any(map(inspect.iscoroutinefunction, bodies)):
        wrap = _coroutine
    else:
        wrap = _function
    return functools.wraps(function)(wrap(call or function, make, spec))


def _function(function: AnyFunction, make: Begin, spec: Spec) -> AnyFunction:
    is_step = make is Span

    def timed(*args: Any, **kwargs: Any) -> Any:
        if state.off:
            return function(*args, **kwargs)
        outer = current()
        span = make(spec, outer)
        if is_step:  # `Span.inner`, inlined on the hottest path
            switch(Context({**outer, CURRENT_SPAN: span, OWN_SPAN: span}))
        else:
            switch(span.inner(outer))
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            span.finish(error)
            raise
        finally:
            switch(outer)
        if type(result) in plain_types:
            span.finish()
            return result
        return finish_or_follow(span, outer, result)

    return timed


def _coroutine(function: AnyFunction, make: Begin, spec: Spec) -> AnyFunction:
    async def timed(*args: Any, **kwargs: Any) -> Any:
        if state.off:
            return await function(*args, **kwargs)
        outer = current()
        span = make(spec, outer)
        switch(span.inner(outer))
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            span.leave()  # the garbage collector may be closing us from another task
            span.finish(error)
            raise
        switch(outer)
        if type(result) in plain_types:
            span.finish()
            return result
        return finish_or_follow(span, outer, result, awaited=True)

    return timed


def _generator(function: AnyFunction, make: Begin, spec: Spec) -> AnyFunction:
    def timed(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        source = function(*args, **kwargs)
        if state.off:
            return (yield from source)
        outer = current()
        return (yield from sync_relay(source, Relay(make(spec, outer), outer)))

    return timed


def _async_generator(function: AnyFunction, make: Begin, spec: Spec) -> AnyFunction:
    def begin(*args: Any, **kwargs: Any) -> tuple[Any, Relay | None]:
        source = function(*args, **kwargs)
        outer = current()
        return source, None if state.off else Relay(make(spec, outer), outer)

    return async_relay(begin)

"""`action` and `step`, as decorators and as context managers."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import repeat
from types import TracebackType
from typing import Any, TypeVar, Unpack, overload

from opentelemetry import trace as otel

from tailgate import attributes as names
from tailgate._core.context import OWN_SPAN, current, switch
from tailgate._core.decorate import AnyFunction, decorate
from tailgate._core.lifecycle import watch_sigterm
from tailgate._core.request import begin_action
from tailgate._core.span import Begin, Span, Spec
from tailgate._core.state import state
from tailgate._settings.budgets import Budgets, declare
from tailgate._settings.log import warn_once

Function = TypeVar("Function", bound=Callable[..., Any])

_MAX_NAME = 256
_MAX_CACHED_SPECS = 4096
_specs: dict[object, Spec] = {}


class Scope:
    """Times a block or a function. One scope may be entered many times, also at once."""

    __slots__ = ("_budgets", "_make", "_name", "_open")

    def __init__(self, make: Begin, name: str | None, budgets: Mapping[str, object]) -> None:
        self._make = make
        self._name = name
        self._budgets = budgets
        self._open: list[Span] = []

    def __call__(self, function: Function) -> Function:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(self(function.__func__))
        if not state.off:
            watch_sigterm()  # decorating runs on the main thread; requests may never do
        spec = spec_for(self._make, self._name or _name_of(function), self._budgets)
        return self._decorate(function, spec)  # type: ignore[return-value]

    def _decorate(self, function: AnyFunction, spec: Spec) -> AnyFunction:
        return decorate(function, self._make, spec)

    def __enter__(self) -> otel.Span:
        if state.off:
            return otel.INVALID_SPAN
        outer = current()
        span = self._make(spec_for(self._make, self._name, self._budgets), outer)
        self._open.append(span)
        switch(span.inner(outer))
        return span

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        spans = self._open
        if spans:
            span = spans[0] if len(spans) == 1 else self._innermost()
            spans.remove(span)
            span.leave()
            span.finish(error)

    async def __aenter__(self) -> otel.Span:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        Scope.__exit__(self, kind, error, traceback)

    def _innermost(self) -> Span:
        own: Span | None = current().get(OWN_SPAN)
        while own is not None and own not in self._open:
            own = own.outer.get(OWN_SPAN) if own.outer else None
        return own or self._open[-1]


class _IdleScope(Scope):
    """Made while the SDK is off. Until it is on, entering and leaving run no Python code."""

    __slots__ = ()


def switch_off(off: bool) -> None:
    state.off = off
    # `with` looks both up on entry, so a block that is open keeps the pair it began with.
    scope: Any = _IdleScope
    scope.__enter__ = repeat(otel.INVALID_SPAN).__next__ if off else Scope.__enter__
    scope.__exit__ = "".format if off else Scope.__exit__  # takes anything, returns false


@overload
def action(name: Function, /) -> Function: ...
@overload
def action(name: str | None = None, **budgets: Unpack[Budgets]) -> Scope: ...
def action(name: Any = None, **budgets: Any) -> Any:
    """Time something a user waits for. Each run is one request.

    Budgets are durations such as `p95="1.2s"`; `ttft` and `time_per_token` also take
    `{"p95": "400ms"}`. Without a name, a decorated function gives its own.
    """
    if type(name) is not str and is_function(name):
        return Scope(begin_action, None, budgets)(name)
    return Scope(begin_action, name, budgets)


@overload
def step(name: Function, /) -> Function: ...
@overload
def step(name: str | None = None, **budgets: Unpack[Budgets]) -> Scope: ...
def step(name: Any = None, **budgets: Any) -> Any:
    """Time one part of an action. A bare `budget="20ms"` is judged at the action's percentile."""
    if type(name) is str:
        if state.off and not budgets:
            return _idle_step(name)
    elif is_function(name):
        return Scope(Span, None, budgets)(name)
    return Scope(Span, name, budgets)


@lru_cache(maxsize=_MAX_CACHED_SPECS)
def _idle_step(name: str) -> Scope:
    """While the SDK is off, a `with` block need not pay for a new scope."""
    return _IdleScope(Span, name, {})


def spec_for(make: Begin, name: str | None, budgets: Mapping[str, object]) -> Spec:
    key: object = (make, name, *budgets.items()) if budgets else (make, name)
    try:
        spec = _specs.get(key)
    except TypeError:  # a budget given as a mapping
        key = repr(key)
        spec = _specs.get(key)
    if spec is None:
        if len(_specs) >= _MAX_CACHED_SPECS:
            _specs.clear()
        spec = _specs[key] = _new_spec(make is begin_action, name, budgets)
    return spec


def _new_spec(is_action: bool, name: object, budgets: Mapping[str, object]) -> Spec:
    if not name:
        warn_once('a `with` block has no name; give it one, as in `with tailgate.step("rerank")`')
    label = str(getattr(name, "value", name) or "unnamed")[:_MAX_NAME]
    text, budget_ns = declare(label, budgets, is_action)
    attributes = {names.ACTION if is_action else names.STEP: label}
    if text:
        attributes[names.BUDGET] = text
    return Spec(label, attributes, budget_ns=budget_ns)


def is_function(value: object) -> bool:
    return callable(value) or isinstance(value, classmethod)


def _name_of(function: object) -> str:
    function = getattr(function, "func", function)  # functools.partial
    return getattr(function, "__name__", type(function).__name__)

"""What an agent does besides calling a model: tools, waits for a person, and sessions."""

import json
import os
from collections.abc import Mapping
from hashlib import blake2b
from itertools import islice
from typing import Any, Unpack, overload

from opentelemetry import trace as otel
from opentelemetry.context import Context

from tailgate import attributes as names
from tailgate._core.context import OWN_SPAN, REQUEST, SESSION, Values, current, switch
from tailgate._core.decorate import AnyFunction, decorate
from tailgate._core.scopes import Function, Scope, is_function
from tailgate._core.span import Span, Spec, plain_value
from tailgate._core.state import state
from tailgate._settings.budgets import Budgets

_KEY = os.urandom(16)  # never sent, so that nobody can test a guess at the arguments
_MOST_PIECES = 1000  # of JSON; larger arguments get no digest
_as_json = json.JSONEncoder(sort_keys=True).iterencode


def _begin_tool(spec: Spec, outer: Values) -> Span:
    span = Span(spec, outer)
    span.tags = {names.OPERATION: "execute_tool", names.TOOL_NAME: spec.name}
    return span


def _begin_pause(spec: Spec, outer: Values) -> Span:
    span = Span(spec, outer)
    span.tags = {names.PAUSED: True}
    return span


def _mark_digest(span: Span, arguments: object) -> None:
    try:
        pieces = list(islice(_as_json(arguments), _MOST_PIECES))
    except Exception:  # only plain values can be told to be the same
        return
    if len(pieces) < _MOST_PIECES:
        digest = blake2b("".join(pieces).encode(), key=_KEY, digest_size=8)
        span.mark(names.TOOL_DIGEST, digest.hexdigest())


class Tool(Scope):
    __slots__ = ("_arguments",)

    def __init__(self, name: str | None, arguments: object, budgets: Mapping[str, object]) -> None:
        Scope.__init__(self, _begin_tool, name, budgets)
        self._arguments = arguments

    def __enter__(self) -> otel.Span:
        span = Scope.__enter__(self)
        if self._arguments is not None and isinstance(span, Span):
            _mark_digest(span, self._arguments)
        return span

    def _decorate(self, function: AnyFunction, spec: Spec) -> AnyFunction:
        parameters = getattr(getattr(function, "__code__", None), "co_varnames", ())
        first = 1 if parameters[:1] in (("self",), ("cls",)) else 0

        def call(*args: Any, **kwargs: Any) -> Any:
            span = current().get(OWN_SPAN)
            if span is not None and span.spec is spec:  # a generator's span begins later
                _mark_digest(span, (args[first:], kwargs))
            return function(*args, **kwargs)

        return decorate(function, _begin_tool, spec, call)


@overload
def tool(name: Function, /) -> Function: ...
@overload
def tool(
    name: str | None = None, *, arguments: object = None, **budgets: Unpack[Budgets]
) -> Scope: ...
def tool(name: Any = None, *, arguments: object = None, **budgets: Any) -> Any:
    """Time a tool that a model asked for. It is a step too, and takes a step's budgets.

    Of `arguments`, or of a decorated function's, only a keyed digest is recorded.
    """
    if is_function(name):
        return Tool(None, None, budgets)(name)
    return Tool(name, arguments, budgets)


@overload
def paused(name: Function, /) -> Function: ...
@overload
def paused(name: str = "paused") -> Scope: ...
def paused(name: Any = "paused") -> Any:
    """Leave a wait for a person out of the request's duration."""
    if is_function(name):
        return Scope(_begin_pause, None, {})(name)
    return Scope(_begin_pause, name, {})


class Session:
    """The context holds the open blocks, so one session may be entered by many tasks at once."""

    def __init__(self, session_id: str) -> None:
        self._id = session_id

    def __enter__(self) -> None:
        outer = current()
        switch(Context({**outer, SESSION: (*outer.get(SESSION, ()), self._id)}))

    def __exit__(self, *_: object) -> None:
        inner = current()
        if inner.get(SESSION, ())[-1:] == (self._id,):  # a generator may be closed from elsewhere
            switch(Context({**inner, SESSION: inner[SESSION][:-1]}))

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


def session(id: object) -> Session:
    """Put the running request in a session. As a block, also the requests that begin in it."""
    session_id = "" if id is None else str(plain_value(id, 1))
    if session_id and not state.off:
        if (request := current().get(REQUEST)) is not None:
            request.join_session(session_id)
        else:  # another instrumentation's request
            otel.get_current_span().set_attribute(names.SESSION, session_id)
    return Session(session_id)

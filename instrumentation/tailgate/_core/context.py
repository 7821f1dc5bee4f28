"""OpenTelemetry's current context, reached without its layers of wrappers."""

from collections.abc import Callable
from contextvars import Context as Variables
from contextvars import ContextVar
from typing import Any, cast

from opentelemetry import context, trace
from opentelemetry.context import Context

# Our keys hold spans, which OpenTelemetry types as `object`.
Values = dict[str, Any]

CURRENT_SPAN = next(iter(trace.set_span_in_context(trace.INVALID_SPAN, Context())))
OWN_SPAN = context.create_key("tailgate-span")  # stays in sight beneath others' spans
REQUEST = context.create_key("tailgate-request")
SESSION = context.create_key("tailgate-session")  # the ids of the open blocks, innermost last

_variable = getattr(getattr(context, "_RUNTIME_CONTEXT", None), "_current_context", None)
_direct = _variable if isinstance(_variable, ContextVar) else None

current: Callable[[], Values] = _direct.get if _direct else context.get_current
switch = cast(Callable[[Values], object], _direct.set if _direct else context.attach)


def values_in(variables: Variables) -> Values:
    """What is current in another task."""
    return variables.get(_direct, {}) if _direct else {}

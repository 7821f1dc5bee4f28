"""What one chunk of a stream may hold, as bits."""

from collections.abc import Mapping
from typing import Any

# A chunk that is exactly CONTENT needs no further work, which keeps the common case cheap.
CONTENT = 1
REASONING = 2
DETAILS = 4  # may hold usage, timings or the model's name
LAST = 8  # the answer is whole, though usage may follow
FAILED = 16
_NOT_TEXT = 32
_NOT_KNOWN = 64
TOOL_CALL = CONTENT | _NOT_TEXT  # the model's output, but nothing for a person to read
UNKNOWN = CONTENT | _NOT_KNOWN  # in a format that we do not know, so it may or may not be text

Fields = Mapping[str, Any]

_NOTHING: Fields = {}


def is_text(flags: int) -> bool:
    return flags & (TOOL_CALL | UNKNOWN) == CONTENT


def is_unknown(flags: int) -> bool:
    return bool(flags & _NOT_KNOWN)


def fields(value: Any) -> Mapping[str, Any]:
    """A dict's items or an object's attributes. Asking pydantic for a missing one is slow."""
    if type(value) is dict:
        return value
    if value is None:
        return _NOTHING
    own: Mapping[str, Any] | None = getattr(value, "__dict__", None)
    if own:
        extra = getattr(value, "__pydantic_extra__", None)
        return {**own, **extra} if extra else own
    if isinstance(value, Mapping):
        return value
    declared = getattr(value, "_fields", None) or getattr(value, "__slots__", ())
    return {name: getattr(value, name, None) for name in declared}


def either(found: Fields, *keys: str) -> Any:
    """For APIs whose JSON and Python spell a name differently."""
    return next((found[key] for key in keys if found.get(key) is not None), None)

"""Puts values into SQL as values, whatever they contain."""

from collections.abc import Iterable
from datetime import UTC, datetime


def literal(value: str | float | datetime | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, datetime):
        return f"TIMESTAMPTZ '{value.astimezone(UTC).isoformat(' ')}'"
    if isinstance(value, str):
        quoted = "'" + value.encode(errors="replace").decode().replace("'", "''") + "'"
        return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted
    return repr(value)


def literals(values: Iterable[str | float]) -> str:
    """The inside of an `IN (...)`, which matches nothing when there are no values."""
    return ", ".join(map(literal, values)) or "NULL"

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


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def exact_literal(value: str | float | datetime | None) -> str:
    """A float as the very same double, which DuckDB would otherwise read as a decimal."""
    return f"'{float(value)!r}'::DOUBLE" if isinstance(value, float) else literal(value)


def json_pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def joined_with_and(*conditions: str | None) -> str:
    # The line break ends a `--` comment in a user's condition.
    given = [f"{each}\n" if "--" in each else each for each in conditions if each]
    if len(given) == 1:
        return given[0]
    return " AND ".join(f"({each})" for each in given) or "true"

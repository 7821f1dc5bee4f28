"""Tells a scan of a lake's requests which of them a query will keep.

DuckDB hands a scan only comparisons with constants. So the rest of a condition travels inside
one that is always true. A scan may ignore it, as the query still tests every row itself.
"""

from collections.abc import Iterable

from tailgate_sql.text import literal

COLUMN = "status"
_OPENING = "hint: "


def carrying(condition: str) -> str:
    return f"{COLUMN} != {literal(_OPENING + condition)}"


def carried(constants: Iterable[object]) -> list[str]:
    texts = map(str, constants)
    return [text.removeprefix(_OPENING) for text in texts if text.startswith(_OPENING)]

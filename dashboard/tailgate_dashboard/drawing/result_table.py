"""A table of whatever a query returned."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

import orjson
import polars as pl

from tailgate_dashboard.drawing.markup import Content, Html, link, muted, table, tag

_LONGEST_CELL = 500
_TRACE_ID = re.compile("[0-9a-f]{32}")


def result_table(rows: pl.DataFrame, to_waterfall: Callable[[str], str]) -> Html:
    def cell(name: str, value: object) -> Content:
        if name == "trace_id" and isinstance(value, str) and _TRACE_ID.fullmatch(value):
            return link(to_waterfall(value), value)
        if value is None:
            return muted("NULL")
        text = _exactly(value)
        text = text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
        shown = _rounded(value) if isinstance(value, float) else text
        return tag("span", shown, title=text) if shown != text or len(text) > 50 else text

    columns = {name: "number" if t.is_numeric() else "plain" for name, t in rows.schema.items()}
    cells = zip(*map(_values, rows), strict=True)
    return tag("div.result", table(columns, (list(map(cell, columns, row)) for row in cells)))


def _values(column: pl.Series) -> list[object]:
    try:
        return column.to_list()
    except (ValueError, OverflowError, pl.exceptions.PanicException):  # a date beyond Python's
        return column.to_physical().to_list()


def _exactly(value: object) -> str:
    if isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")
    if isinstance(value, bool | list | dict):
        return orjson.dumps(value, str, orjson.OPT_NON_STR_KEYS).decode()
    return value.hex() if isinstance(value, bytes) else str(value)


def _rounded(number: float) -> str:
    return f"{number:.3f}" if number == 0 or 0.01 <= abs(number) < 1e15 else f"{number:.3g}"

"""Results as JSON, and as CSV in which text stays text when a spreadsheet opens it."""

from datetime import timedelta
from decimal import Decimal

import orjson
import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def spreadsheet_csv(frame: pl.DataFrame, *, marked: bool = False) -> bytes:
    """Text that would be run as a formula gets a leading apostrophe; nested values become JSON.

    `marked` adds the byte order mark without which Excel misreads UTF-8, but which upsets a pipe.
    """
    names = _defused(pl.Series(frame.columns, dtype=pl.String))
    columns = (_as_cells(column).alias(name) for column, name in zip(frame, names, strict=True))
    # Quoted text stays one cell even where the spreadsheet expects semicolons.
    text = pl.DataFrame(list(columns)).write_csv(quote_style="non_numeric")
    return text.encode("utf-8-sig" if marked else "utf-8")


def _as_cells(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        cells = (
            orjson.dumps(value, str, orjson.OPT_NON_STR_KEYS).decode() for value in column.to_list()
        )
        return pl.Series(list(cells), dtype=pl.String).set(column.is_null(), None)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _defused(column.cast(pl.String))
    return column


def _defused(texts: pl.Series) -> pl.Series:
    return texts.str.replace(_FORMULA, "'${1}")


def as_json(value: object) -> bytes:
    return orjson.dumps(value, _plain, orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def json_rows(frame: pl.DataFrame) -> bytes:
    """An array with one object on each line."""
    rows = (orjson.dumps(row, _plain) for row in frame.iter_rows(named=True))
    return b"[" + b",\n".join(rows) + b"]\n"


def _plain(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):  # DuckDB's sums of integers arrive as these
        return int(value) if value == int(value) and abs(value) < 2**63 else float(value)
    return str(value)

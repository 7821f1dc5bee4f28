"""Query results as JSON and as a table."""

from datetime import datetime, timedelta
from decimal import Decimal

import orjson
import polars as pl

from tailgate_cli.output.document import Table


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


def as_table(frame: pl.DataFrame) -> Table:
    numeric = [name for name, dtype in frame.schema.items() if dtype.is_numeric()]
    return Table(frame.columns, [list(map(_cell, row)) for row in frame.iter_rows()], numeric)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{round(value, 3) if abs(value) >= 1 else value:.{12 if abs(value) >= 1 else 4}g}"
    if isinstance(value, datetime):
        return value.isoformat(" ", "milliseconds")
    return "NULL" if value is None else str(value)

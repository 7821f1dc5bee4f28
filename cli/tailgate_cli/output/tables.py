"""Query results as a table."""

from datetime import datetime

import polars as pl

from tailgate_cli.output.document import Table


def as_table(frame: pl.DataFrame) -> Table:
    numeric = [name for name, dtype in frame.schema.items() if dtype.is_numeric()]
    return Table(frame.columns, [list(map(_cell, row)) for row in frame.iter_rows()], numeric)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{round(value, 3) if abs(value) >= 1 else value:.{12 if abs(value) >= 1 else 4}g}"
    if isinstance(value, datetime):
        return value.isoformat(" ", "milliseconds")
    return "NULL" if value is None else str(value)

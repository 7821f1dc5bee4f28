"""Query results as a table."""

from datetime import datetime

import pyarrow as pa
from pyarrow import types

from tailgate_cli.output.document import Table
from tailgate_sql.query import as_plain_table


def as_table(result: pa.Table) -> Table:
    plain = as_plain_table(result)
    numeric = [column.name for column in plain.schema if _is_number(column.type)]
    cells = (map(_cell, column.to_pylist(maps_as_pydicts="lossy")) for column in plain.columns)
    return Table(plain.column_names, list(zip(*cells, strict=True)), numeric)


def _is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{round(value, 3):.12g}" if abs(value) >= 1 else f"{value:.4g}"
    if isinstance(value, datetime):
        return value.isoformat(" ", "milliseconds")
    return "NULL" if value is None else str(value)

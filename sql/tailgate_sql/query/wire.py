"""How queries and tables travel between a command and the server."""

import base64
import math
from typing import Any

import pyarrow as pa

from tailgate_sql.query.sandbox import Query

ARROW = "application/vnd.apache.arrow.stream"
SETTLE = "Tailgate-Settle"  # a header: first store what has been acknowledged


def pack_table(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def unpack_table(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def pack_query(query: Query) -> dict[str, Any]:
    tables = {name: base64.b64encode(pack_table(t)).decode() for name, t in query.tables.items()}
    return vars(query) | {"tables": tables}


def unpack_query(body: Any) -> Query:
    """Raises ValueError if `body` is not a query."""
    if not isinstance(body, dict) or not isinstance(body.get("sql"), str):
        raise ValueError('send a JSON object such as {"sql": "SELECT * FROM requests"}')
    try:
        tables = {
            name: unpack_table(base64.b64decode(data))
            for name, data in body.get("tables", {}).items()
        }
        for table in tables.values():
            table.validate(full=True)
        max_rows = None if body.get("max_rows") is None else max(int(body["max_rows"]), 0)
        seconds = float(body.get("seconds", Query.seconds))
    except (AttributeError, TypeError, OverflowError, OSError, pa.ArrowException) as error:
        raise ValueError(f"the query's options cannot be read: {error}") from error
    if not math.isfinite(seconds):
        raise ValueError('"seconds" must be a finite number')
    if not isinstance(body.get("parameters"), list | dict | None):
        raise ValueError('"parameters" must be an array or an object')
    return Query(body["sql"], body.get("parameters"), tables, max_rows, seconds)

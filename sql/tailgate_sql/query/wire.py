"""How queries and tables travel between a command and the server."""

import base64
import io
import math
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from tailgate_sql.query.sandbox import Parameters, Query

ARROW = "application/vnd.apache.arrow.stream"
SETTLE = "Tailgate-Settle"  # a header: first store what has been acknowledged
BURST_GAP = "Tailgate-Burst-Gap"  # in a reply: only a pause of so many seconds calls for that

_PIECE_BYTES = 2**20


def pack_table(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def pieces_of(table: pa.Table) -> Iterator[bytes]:
    """The same bytes as `pack_table`, without a second copy of them all."""
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        for batch in table.to_batches():
            writer.write_batch(batch)
            if sink.tell() >= _PIECE_BYTES:
                yield sink.getvalue()
                sink.seek(0)
                sink.truncate()
    yield sink.getvalue()


def unpack_table(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def pack_query(query: Query) -> dict[str, Any]:
    tables = {name: _as_text(table) for name, table in query.tables.items()}
    typed = query.parameters and _as_text(_parameter_table(query.parameters))
    return vars(query) | {"tables": tables, "typed_parameters": typed}


def _parameter_table(parameters: Parameters) -> pa.Table:
    """One row, because JSON would turn dates, decimals, bytes and infinities into other things."""
    import polars as pl  # slow to import, and most queries have no parameters

    named = parameters.items() if isinstance(parameters, Mapping) else enumerate(parameters)
    columns = []
    for name, value in named:
        column = pl.Series(str(name), [value], strict=False)
        columns.append(pl.Series(str(name), [str(value)]) if column.dtype == pl.Object else column)
    return pl.DataFrame(columns).to_arrow()


def _as_text(table: pa.Table) -> str:
    return base64.b64encode(pack_table(table)).decode()


def _from_text(text: str) -> pa.Table:
    table = unpack_table(base64.b64decode(text))
    table.validate(full=True)
    return table


def unpack_query(body: Any) -> Query:
    """Raises ValueError if `body` is not a query."""
    if not isinstance(body, dict) or not isinstance(body.get("sql"), str):
        raise ValueError('send a JSON object such as {"sql": "SELECT * FROM requests"}')
    try:
        tables = {name: _from_text(text) for name, text in body.get("tables", {}).items()}
        parameters = body.get("parameters")
        if typed := body.get("typed_parameters"):
            (row,) = _from_text(typed).to_pylist()
            parameters = row if isinstance(parameters, dict) else list(row.values())
        max_rows = None if body.get("max_rows") is None else max(int(body["max_rows"]), 0)
        seconds = float(body.get("seconds", Query.seconds))
    except (AttributeError, TypeError, OverflowError, OSError, pa.ArrowException) as error:
        raise ValueError(f"the query's options cannot be read: {error}") from error
    if not math.isfinite(seconds):
        raise ValueError('"seconds" must be a finite number')
    if not isinstance(parameters, list | dict | None):
        raise ValueError('"parameters" must be an array or an object')
    is_own, is_small = (body.get(name) is True for name in ("is_own", "is_small"))
    return Query(
        body["sql"], parameters, tables, max_rows, seconds, is_own=is_own, is_small=is_small
    )

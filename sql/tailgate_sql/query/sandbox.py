"""Runs a query so that it can only read the store, within limits of time, memory and rows."""

import json
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from tailgate_budgets import TailgateError
from tailgate_sql import schema
from tailgate_sql.files.damage import steps_to_recover
from tailgate_sql.query.watch import OUT_OF_MEMORY, Watch
from tailgate_sql.schema.mentions import mentions
from tailgate_sql.text import identifier, literal, literals

MAX_QUERY_LENGTH = 1_000_000
MAX_RESULT_BYTES = 2**31
MAX_RUNNING = 4
BUSY = "other queries keep the store busy; try again shortly"

_TABLE_FUNCTIONS = schema.MACROS | {
    *("generate_series", "json_each", "json_tree", "range", "repeat", "unnest"),
    *("duckdb_columns", "duckdb_functions", "duckdb_keywords", "duckdb_tables", "duckdb_types"),
    *("duckdb_views", "histogram", "histogram_values", "pg_timezone_names"),
    *("pragma_database_size", "pragma_storage_info", "pragma_table_info", "pragma_version"),
}
_SIDE_EFFECTS = {"nextval", "pg_sleep", "setval", "sleep_ms", "write_log"}
_WITH_LARGE_VALUES = {
    *("spans", "requests", "spans_between", "requests_between", "trace"),
    *("_whole_span_rows", "_whole_request_rows"),
}
_NAMES_OF_TABLE = ("table_name", "alias")
_EXPLAIN = re.compile(r"^\s*EXPLAIN(\s+ANALY[SZ]E)?\b", re.IGNORECASE)

warnings.filterwarnings("ignore", "Arrow output on a DB-API result makes an extra copy")
_running = threading.Semaphore(MAX_RUNNING)

Parameters = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Query:
    sql: str
    parameters: Parameters | None = None
    tables: Mapping[str, pa.Table] = field(default_factory=dict)  # visible to this query alone
    max_rows: int | None = None  # later rows are left out
    seconds: float = 60
    max_bytes: int = MAX_RESULT_BYTES
    settles: bool = False  # a server first stores what it has acknowledged, even within a burst
    is_own: bool = False  # Tailgate wrote it, so a server need not isolate it
    is_small: bool = False  # its result is known to be, so it need not be streamed


# Shows a query, within its transaction, tables that are kept elsewhere. Gives their row counts.
Attach = Callable[[DuckDBPyConnection, Query], Mapping[str, int]]


class QueryError(TailgateError):
    pass


def patience_for(query: Query) -> float:
    return min(max(query.seconds, 1), threading.TIMEOUT_MAX / 2)


def run(connection: DuckDBPyConnection, query: Query, attach: Attach | None = None) -> pa.Table:
    """`connection` is the caller's alone, and is closed afterwards."""
    if not _running.acquire(timeout=patience_for(query)):
        raise QueryError(BUSY)
    try:
        with Watch(connection) as watch:
            return _run(connection, query, attach)
    except (duckdb.Error, pa.ArrowException, OSError, MemoryError) as error:
        raise QueryError(watch.stopped_because or explain(error, query)) from error
    finally:
        _running.release()


def _run(connection: DuckDBPyConnection, query: Query, attach: Attach | None) -> pa.Table:
    if not query.is_own:
        check(connection, query.sql)
    for name, table in query.tables.items():
        # A reader of an older store has today's views as temporary ones, which are in the way.
        connection.execute(f"DROP VIEW IF EXISTS temp.main.{identifier(name)}")
        connection.register(name, table)
    begin(connection, query)
    if attach:
        attach(connection, query)
    if query.is_small:  # a relation is planned twice, which is most of what such a query takes
        return connection.execute(query.sql, query.parameters).to_arrow_table()
    relation = connection.sql(query.sql, params=query.parameters)
    # The size is known only batch by batch, so one who wants few rows gets small batches.
    return _fetch(relation.to_arrow_reader(65536 if query.max_rows is None else 2048), query)


def begin(connection: DuckDBPyConnection, query: Query) -> bool:
    """Begin its transaction. Say whether it can do without large values, which are then hidden."""
    is_lean = not query.is_own and not _may_read_large_values(connection, query.sql)
    connection.execute(
        f"SET SESSION max_execution_time = {max(round(query.seconds * 1000), 1)};"
        "SET SESSION operator_memory_limit = '256MB';"
        f"{'SET VARIABLE _lean = true;' * is_lean}"
        "BEGIN TRANSACTION READ ONLY"
    )
    return is_lean


def _may_read_large_values(connection: DuckDBPyConnection, sql: str) -> bool:
    found = mentions(sql)
    if found.words.isdisjoint(_WITH_LARGE_VALUES):
        return False
    if found.is_obscure or not found.words.isdisjoint(("attributes", "events")):
        return True
    nodes = list(_nodes(parse_tree(connection, sql)))
    tables = {(n.get(key) or "").lower() for n in nodes if "sample" in n for key in _NAMES_OF_TABLE}
    for node in nodes:
        is_whole_row = any(name.lower() in tables for name in node.get("column_names", ())[-1:])
        if is_whole_row or node.get("class") == "STAR" or node.get("column_name_alias"):
            return True
    asked = f"FROM _large_keys WHERE key IN ({literals(found.keys)})"
    return bool(found.keys and connection.execute(asked).fetchall())


def _fetch(reader: pa.RecordBatchReader, query: Query) -> pa.Table:
    batches, rows, size = [], 0, 0
    for batch in reader:
        batches.append(batch)
        rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
        if size > query.max_bytes:
            raise QueryError(
                f"the result is larger than {query.max_bytes >> 20:,} MiB; "
                "narrow the window or add a LIMIT"
            )
        if query.max_rows is not None and rows >= query.max_rows:
            break
    return pa.Table.from_batches(batches, reader.schema).slice(0, query.max_rows)


def parse_tree(connection: DuckDBPyConnection, sql: str) -> Any:
    if len(sql) > MAX_QUERY_LENGTH:
        raise QueryError(f"the query is longer than {MAX_QUERY_LENGTH:,} characters; shorten it")
    sql = _EXPLAIN.sub("", sql)
    # Not as a parameter, for which DuckDB would import pandas.
    (serialized,) = connection.execute(f"SELECT json_serialize_sql({literal(sql)})").fetchall()[0]
    try:
        return json.loads(serialized)
    except RecursionError:
        raise QueryError("the query is nested too deeply; simplify it") from None


def check(connection: DuckDBPyConnection, sql: str) -> None:
    tree = parse_tree(connection, sql)
    if tree["error"] and tree["error_type"] == "parser":
        raise QueryError(f"the query does not parse: {tree['error_message'].splitlines()[0]}")
    if tree["error"] or len(tree["statements"]) != 1:
        hint = "; give PIVOT its values with IN (...)" if "pivot" in sql.lower() else ""
        raise QueryError(f"the store is read-only here, so send exactly one SELECT{hint}")
    for node in _nodes(tree):
        if node.get("type") == "TABLE_FUNCTION":
            if (name := node["function"].get("function_name", "").lower()) not in _TABLE_FUNCTIONS:
                raise _unavailable(name)
        elif (name := node.get("function_name", "").lower()) in _SIDE_EFFECTS:
            raise _unavailable(name)


def _unavailable(name: str) -> QueryError:
    return QueryError(f"{name}() is not available here; queries can only read the views")


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    """Each node comes before those inside it."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending.extend(node)
        elif isinstance(node, dict):
            pending.extend(node.values())
            yield node


def out_of_time(query: Query) -> str:
    return f"the query ran past its limit of {query.seconds:g} s; narrow it"


def explain(error: Exception, query: Query) -> str:
    message = " ".join(str(error).split("\n\nLINE")[0].split())
    if isinstance(error, duckdb.InterruptException) or "INTERRUPT" in message.upper()[:30]:
        return out_of_time(query)
    if re.search("(?i)out of memory|bad_alloc|allocation fail", message) or isinstance(
        error, MemoryError
    ):
        return OUT_OF_MEMORY
    if scan := re.search(r"the stream registered as .*? failed: .*?: (.*?)\. Detail:", message):
        return scan[1]
    if re.match("IO Error|Serialization|Data Corruption", message) and (
        steps := steps_to_recover(message)
    ):
        return f"{message.rstrip('.')}; {steps}"
    return message

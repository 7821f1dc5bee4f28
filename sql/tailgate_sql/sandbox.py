"""Runs a query so that it can only read the store, within limits of time, memory and rows."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from tailgate_budgets import TailgateError
from tailgate_sql import schema

MAX_QUERY_LENGTH = 1_000_000
MAX_RESULT_BYTES = 2**31

_TABLE_FUNCTIONS = schema.MACROS | {
    *("generate_series", "json_each", "json_tree", "range", "repeat", "unnest"),
    *("duckdb_columns", "duckdb_functions", "duckdb_keywords", "duckdb_tables", "duckdb_types"),
    *("duckdb_views", "histogram", "histogram_values", "pg_timezone_names"),
    *("pragma_database_size", "pragma_storage_info", "pragma_table_info", "pragma_version"),
}
_SIDE_EFFECTS = {"nextval", "setval", "sleep_ms", "write_log"}
_EXPLAIN = re.compile(r"^\s*EXPLAIN(\s+ANALY[SZ]E)?\b", re.IGNORECASE)

Parameters = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Query:
    sql: str
    parameters: Parameters | None = None
    tables: Mapping[str, pa.Table] = field(default_factory=dict)  # visible to this query alone
    max_rows: int | None = None  # later rows are left out
    seconds: float = 60


class QueryError(TailgateError):
    pass


def run(connection: DuckDBPyConnection, query: Query) -> pa.Table:
    """`connection` is the caller's alone, and is closed afterwards."""
    try:
        _check(connection, query.sql)
        for name, table in query.tables.items():
            connection.register(name, table)
        connection.execute(
            f"SET SESSION max_execution_time = {max(round(query.seconds * 1000), 1)};"
            "SET SESSION operator_memory_limit = '256MB';"
            "BEGIN TRANSACTION READ ONLY"
        )
        relation = connection.sql(query.sql, params=query.parameters)
        return _fetch(relation.to_arrow_reader(65536), query)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise QueryError(_explain(error, query)) from error


def _fetch(reader: pa.RecordBatchReader, query: Query) -> pa.Table:
    batches, rows, size = [], 0, 0
    for batch in reader:
        batches.append(batch)
        rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
        if query.max_rows is not None and rows >= query.max_rows:
            break
        if size > MAX_RESULT_BYTES:
            raise QueryError("the result is larger than 2 GiB; narrow the window or add a LIMIT")
    return pa.Table.from_batches(batches, reader.schema).slice(0, query.max_rows)


def _check(connection: DuckDBPyConnection, sql: str) -> None:
    if len(sql) > MAX_QUERY_LENGTH:
        raise QueryError(f"the query is longer than {MAX_QUERY_LENGTH:,} characters; shorten it")
    sql = _EXPLAIN.sub("", sql)
    (serialized,) = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0]
    try:
        tree = json.loads(serialized)
    except RecursionError:
        raise QueryError("the query is nested too deeply; simplify it") from None
    if tree["error"] and tree["error_type"] == "parser":
        raise QueryError(f"the query does not parse: {tree['error_message'].splitlines()[0]}")
    if tree["error"] or len(tree["statements"]) != 1:
        hint = "; give PIVOT its values with IN (...)" if "pivot" in sql.lower() else ""
        raise QueryError(f"the store is read-only here, so send exactly one SELECT{hint}")
    for name, is_table in _functions(tree):
        if name not in _TABLE_FUNCTIONS if is_table else name in _SIDE_EFFECTS:
            raise QueryError(f"{name}() is not available here; queries can only read the views")


def _functions(tree: object) -> Iterator[tuple[str, bool]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending.extend(node)
        elif isinstance(node, dict):
            pending.extend(node.values())
            if node.get("type") == "TABLE_FUNCTION":
                yield node["function"].get("function_name", "").lower(), True
            elif "function_name" in node:
                yield node["function_name"].lower(), False


def _explain(error: Exception, query: Query) -> str:
    message = " ".join(str(error).split("\n\nLINE")[0].split())
    if isinstance(error, duckdb.InterruptException) or "INTERRUPT" in message.upper()[:30]:
        return f"the query ran past its limit of {query.seconds:g} s; narrow it"
    if "Out of Memory" in message:
        return "the query ran past its memory limit; narrow it, or raise TAILGATE_MEMORY_LIMIT"
    return message

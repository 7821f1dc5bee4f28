"""Runs a query so that it can only read the store, within limits of time, memory and rows."""

import json
import math
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from tailgate_budgets import TailgateError
from tailgate_sql import schema
from tailgate_sql.files.damage import steps_to_recover
from tailgate_sql.query.watch import Watch
from tailgate_sql.text import identifier, literal

MAX_QUERY_LENGTH = 1_000_000
MAX_RESULT_BYTES = 2**31
MAX_RUNNING = 4
MAX_BUILT_LENGTH = 10_000

_TABLE_FUNCTIONS = schema.MACROS | {
    *("generate_series", "json_each", "json_tree", "range", "repeat", "unnest"),
    *("duckdb_columns", "duckdb_functions", "duckdb_keywords", "duckdb_tables", "duckdb_types"),
    *("duckdb_views", "histogram", "histogram_values", "pg_timezone_names"),
    *("pragma_database_size", "pragma_storage_info", "pragma_table_info", "pragma_version"),
}
_SIDE_EFFECTS = {"nextval", "pg_sleep", "setval", "sleep_ms", "write_log"}
# DuckDB neither counts what these build nor can stop them midway. The second argument is a length.
_BUILDERS = {"array_resize", "bitstring", "list_resize", "lpad", "repeat", "rpad"}
_SERIES = {"generate_series", "range"}
_EXPLAIN = re.compile(r"^\s*EXPLAIN(\s+ANALY[SZ]E)?\b", re.IGNORECASE)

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


class QueryError(TailgateError):
    pass


def run(connection: DuckDBPyConnection, query: Query) -> pa.Table:
    """`connection` is the caller's alone, and is closed afterwards."""
    if not _running.acquire(timeout=min(max(query.seconds, 1), threading.TIMEOUT_MAX)):
        raise QueryError("other queries keep the store busy; try again shortly")
    try:
        with Watch(connection) as watch:
            return _run(connection, query)
    except (duckdb.Error, pa.ArrowException, OSError, MemoryError) as error:
        raise QueryError(watch.stopped_because or _explain(error, query)) from error
    finally:
        _running.release()


def _run(connection: DuckDBPyConnection, query: Query) -> pa.Table:
    _check(connection, query.sql)
    for name, table in query.tables.items():
        # A reader of an older store has today's views as temporary ones, which are in the way.
        connection.execute(f"DROP VIEW IF EXISTS temp.main.{identifier(name)}")
        connection.register(name, table)
    connection.execute(
        f"SET SESSION max_execution_time = {max(round(query.seconds * 1000), 1)};"
        "SET SESSION operator_memory_limit = '256MB';"
        "BEGIN TRANSACTION READ ONLY"
    )
    relation = connection.sql(query.sql, params=query.parameters)
    # The size is known only batch by batch, so one who wants few rows gets small batches.
    return _fetch(relation.to_arrow_reader(65536 if query.max_rows is None else 2048), query)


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


def _check(connection: DuckDBPyConnection, sql: str) -> None:
    tree = parse_tree(connection, sql)
    if tree["error"] and tree["error_type"] == "parser":
        raise QueryError(f"the query does not parse: {tree['error_message'].splitlines()[0]}")
    if tree["error"] or len(tree["statements"]) != 1:
        hint = "; give PIVOT its values with IN (...)" if "pivot" in sql.lower() else ""
        raise QueryError(f"the store is read-only here, so send exactly one SELECT{hint}")
    table_functions = set()
    for node in _nodes(tree):
        name = node.get("function_name", "").lower()
        if node.get("type") == "TABLE_FUNCTION":
            table_functions.add(id(node["function"]))
            name = node["function"].get("function_name", "").lower()
            if name not in _TABLE_FUNCTIONS:
                raise _unavailable(name)
        elif name in _SIDE_EFFECTS:
            raise _unavailable(name)
        elif name and id(node) not in table_functions:
            _check_length(name, node)


def _unavailable(name: str) -> QueryError:
    return QueryError(f"{name}() is not available here; queries can only read the views")


def _check_length(name: str, call: dict[str, Any]) -> None:
    arguments = _arguments(call)
    is_chained = call.get("schema") not in ("", "main")  # as in name.repeat(3)
    if name in _BUILDERS and not all(
        map(_is_short, arguments[:1] if is_chained else arguments[1:2])
    ):
        raise QueryError(
            f"{name}() needs a length of at most {MAX_BUILT_LENGTH:,} here; "
            f"write a number, or least(..., {MAX_BUILT_LENGTH})"
        )
    if name in _SERIES and any(abs(_number(n) or 0) > MAX_BUILT_LENGTH for n in _nodes(arguments)):
        raise QueryError(f"a list from {name}() may be too long here; write FROM {name}(...)")


def _is_short(length: dict[str, Any]) -> bool:
    if length.get("function_name", "").lower() == "least":
        return any(map(_is_short, _arguments(length)))
    number = _number(length)
    return number is not None and number <= MAX_BUILT_LENGTH


def _arguments(call: dict[str, Any]) -> list[Any]:
    return [argument["expression"] for argument in call.get("arguments", ())]


def _number(node: dict[str, Any]) -> float | None:
    literal = node.get("literal") or {}
    with suppress(ValueError):
        return float(literal["text"]) if literal.get("kind") in ("INTEGER", "NUMERIC") else None
    return math.inf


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


def _explain(error: Exception, query: Query) -> str:
    message = " ".join(str(error).split("\n\nLINE")[0].split())
    if isinstance(error, duckdb.InterruptException) or "INTERRUPT" in message.upper()[:30]:
        return f"the query ran past its limit of {query.seconds:g} s; narrow it"
    if "Out of Memory" in message or isinstance(error, MemoryError):
        return "the query ran past its memory limit; narrow it, or raise TAILGATE_MEMORY_LIMIT"
    if re.match("IO Error|Serialization|Data Corruption", message) and (
        steps := steps_to_recover(message)
    ):
        return f"{message.rstrip('.')}; {steps}"
    return message

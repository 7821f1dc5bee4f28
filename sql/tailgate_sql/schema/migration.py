"""Brings a store of format 1 to format 2, or shows it as that to a reader.

Facts that have their spans are then rebuilt, a few batches at a time, which also moves large values
apart and builds the rollups. A request whose spans have expired cannot be, so
what its own attributes say of its success is read here.
"""

from duckdb import DuckDBPyConnection

from tailgate.internal import outcomes
from tailgate_sql import schema
from tailgate_sql.schema.rules import COMPLETE, STALE
from tailgate_sql.text import identifier, json_pointer, literals

_TABLES_OF_FORMAT_1 = {
    *("_meta", "_batches", "_traces", "_resources", "_spans", "_phases", "_steps", "_requests"),
    *("_declared_budgets", "_findings", "_counters", "_outbox"),
}
_WRITTEN = ", ".join(f"attributes ->> {json_pointer(key)}" for key in outcomes.STATUS_KEYS)
_HTTP = f"""
    CASE WHEN status = 'ok' AND contains(attributes, 'status_code"')
    THEN try_cast(coalesce({_WRITTEN}) AS DOUBLE) END
"""
_FAILING = f"""(
    {_HTTP} >= {outcomes.FIRST_FAILING_STATUS}
    OR {_HTTP} IN ({literals(outcomes.OTHER_FAILING_STATUSES)})
)"""
_HUNG_UP = f"{_HTTP} = {outcomes.CANCELLED_STATUS}"
_TURNED_AWAY = f"{_HTTP} >= {outcomes.FIRST_REJECTING_STATUS}"
_STATUS = f"CASE WHEN {_FAILING} THEN 'error' WHEN {_HUNG_UP} THEN 'cancelled' ELSE status END"
_REJECTED = f"coalesce({_TURNED_AWAY} AND NOT ({_FAILING} OR {_HUNG_UP}), false)"
_CALLS = """
    STRUCT(
        span_id UBIGINT, is_tool BOOLEAN, name VARCHAR, input_tokens BIGINT, cached_tokens BIGINT,
        output_tokens BIGINT, reasoning_tokens BIGINT, ttft_ns BIGINT, repeated BOOLEAN,
        turn INTEGER, offset_ns BIGINT, duration_ns BIGINT, status VARCHAR
    )[]
"""

# Each new column's type, and its value in an old row.
_ADDED = {
    "_spans": {
        "failed": ("BOOLEAN", "false"),
        "unfinished": ("BOOLEAN", "false"),
        "call_id": ("UBIGINT", "NULL"),
        "streaming": ("BOOLEAN", "NULL"),
        "value_id": ("BIGINT", "NULL"),
    },
    "_requests": {
        "rejected": ("BOOLEAN", "false"),
        "ttft_is_first_byte": ("BOOLEAN", "false"),
        "tool_calls": ("INTEGER", "NULL"),
        "session_id": ("VARCHAR", "NULL"),
        "paused_ns": ("BIGINT", "0"),
        "resource_id": ("UBIGINT", "NULL"),
        "step_call_ns": ("BIGINT[][]", "NULL"),
        "in_session_totals": ("BOOLEAN", "true"),
        "calls": (_CALLS, "NULL"),
        "value_id": ("BIGINT", "NULL"),
    },
}
_CORRECTED = {
    "_spans": {"failed": "status = 2"},
    "_requests": {"status": _STATUS, "rejected": _REJECTED},
}
_CORRECT = f"""
    UPDATE _spans SET failed = true WHERE status = 2;
    UPDATE _requests SET status = {_STATUS}, rejected = {_REJECTED} WHERE {_TURNED_AWAY};
    INSERT OR REPLACE INTO _meta
        SELECT '{STALE}', '0 ' || value FROM _meta WHERE key = 'last_batch';
    INSERT INTO _meta SELECT '{COMPLETE}', value FROM _meta WHERE key = 'last_batch';
    UPDATE _meta SET value = '2' WHERE key = 'format';
"""


def migrate(connection: DuckDBPyConnection) -> None:
    """Within the caller's transaction, so that a kill leaves format 1 whole."""
    connection.execute("ALTER TABLE _spans ALTER parent_id DROP NOT NULL")
    for table, columns in _ADDED.items():
        for name, (kind, value) in columns.items():
            connection.execute(f"ALTER TABLE {table} ADD COLUMN {name} {kind} DEFAULT {value}")
    for table, statement in schema.table_definitions().items():
        if table not in _TABLES_OF_FORMAT_1:
            connection.execute(statement)
    connection.execute(_CORRECT)


def show_as_migrated(connection: DuckDBPyConnection, sql: str) -> None:
    """For this connection alone, and as far as `sql` needs. The file stays as it is."""
    (store,) = connection.execute("SELECT current_database()").fetchall()[0]
    for table, columns in _ADDED.items():
        added = {name: f"{value}::{kind}" for name, (kind, value) in columns.items()}
        shown = added | _CORRECTED[table]
        old = ", ".join(f"{value} AS {name}" for name, value in shown.items() if name not in added)
        new = ", ".join(f"{shown[name]} AS {name}" for name in added)
        # A temporary view hides the table of the same name.
        connection.execute(f"""
            CREATE TEMP VIEW {table} AS SELECT * {old and f"REPLACE ({old})"}, {new}
            FROM {identifier(store)}.main.{table}
        """)
    needed = schema.names_behind(sql) | {"_large_keys"}
    if any(name.startswith("_rollups_") for name in needed):
        needed.add("_rollups_1m")
    for table, statement in schema.table_definitions().items():
        if table in needed - _TABLES_OF_FORMAT_1:
            connection.execute(statement.replace("TABLE", "TEMP TABLE", 1))

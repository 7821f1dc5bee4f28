"""Brings a store of format 1 to format 2, or shows it as that to a reader.

Facts that have their spans are then rebuilt. A request whose spans have expired cannot be, so
what its own attributes say of its success is read here.
"""

from duckdb import DuckDBPyConnection

from tailgate.internal import outcomes
from tailgate_sql.schema.rules import COMPLETE, STALE
from tailgate_sql.text import identifier, json_pointer, literals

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

_MIGRATE = f"""
    ALTER TABLE _spans ADD COLUMN failed BOOLEAN DEFAULT false;
    ALTER TABLE _spans ADD COLUMN unfinished BOOLEAN DEFAULT false;
    ALTER TABLE _spans ADD COLUMN call_id UBIGINT;
    ALTER TABLE _spans ADD COLUMN streaming BOOLEAN;
    UPDATE _spans SET failed = true WHERE status = 2;
    ALTER TABLE _requests ADD COLUMN rejected BOOLEAN DEFAULT false;
    ALTER TABLE _requests ADD COLUMN ttft_is_first_byte BOOLEAN DEFAULT false;
    ALTER TABLE _requests ADD COLUMN tool_calls INTEGER;
    ALTER TABLE _requests ADD COLUMN session_id VARCHAR;
    ALTER TABLE _requests ADD COLUMN paused_ns BIGINT DEFAULT 0;
    ALTER TABLE _requests ADD COLUMN resource_id UBIGINT;
    ALTER TABLE _requests ADD COLUMN step_call_ns BIGINT[][];
    ALTER TABLE _requests ADD COLUMN in_session_totals BOOLEAN DEFAULT true;
    ALTER TABLE _requests ADD COLUMN calls {_CALLS};
    UPDATE _requests SET status = {_STATUS}, rejected = {_REJECTED} WHERE {_TURNED_AWAY};
    INSERT OR REPLACE INTO _meta
        SELECT '{STALE}', '0 ' || value FROM _meta WHERE key = 'last_batch';
    INSERT INTO _meta SELECT '{COMPLETE}', value FROM _meta WHERE key = 'last_batch';
    UPDATE _meta SET value = '2' WHERE key = 'format';
"""
# A temporary view hides the table of the same name.
_SHOW = f"""
    CREATE TEMP VIEW _spans AS
    SELECT *, status = 2 AS failed, false AS unfinished, NULL::UBIGINT AS call_id,
        NULL::BOOLEAN AS streaming
    FROM <store>.main._spans;
    CREATE TEMP VIEW _requests AS
    SELECT * REPLACE ({_STATUS} AS status), {_REJECTED} AS rejected, false AS ttft_is_first_byte,
        NULL::INTEGER AS tool_calls, NULL::VARCHAR AS session_id, 0::BIGINT AS paused_ns,
        NULL::UBIGINT AS resource_id, NULL::BIGINT[][] AS step_call_ns,
        true AS in_session_totals, NULL::{_CALLS} AS calls
    FROM <store>.main._requests;
"""


def migrate(connection: DuckDBPyConnection) -> None:
    """Within the caller's transaction, so that a kill leaves format 1 whole."""
    connection.execute(_MIGRATE)


def show_as_migrated(connection: DuckDBPyConnection) -> None:
    """For this connection alone. The file stays as it is."""
    (name,) = connection.execute("SELECT current_database()").fetchall()[0]
    connection.execute(_SHOW.replace("<store>", identifier(name)))

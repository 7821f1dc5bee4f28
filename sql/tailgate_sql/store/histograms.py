"""Adds requests to the rollups of every width, or takes them out."""

from collections.abc import Sequence

import polars as pl

from tailgate_sql.read import measure
from tailgate_sql.schema import rollups
from tailgate_sql.schema.rollups import DIMENSIONS, METRICS, MINUTES, REQUESTS
from tailgate_sql.store.database import Database
from tailgate_sql.text import json_pointer, literal, literals

_SERIES = ", ".join((*DIMENSIONS, "attributes", "_resource_id", "expired"))
_MEASURED = {
    number: measure(metric).sql for number, metric in enumerate(METRICS) if metric is not None
}
_STEP = f"{rollups.FIRST_OF_STEPS} + {rollups.PER_STEP} * step_id"
NUMBERED = f"""
    SELECT series, change.* FROM change JOIN _series AS known
    ON {" AND ".join(f"change.{n} IS NOT DISTINCT FROM known.{n}" for n in _SERIES.split(", "))}
"""
_VALUES = f"""
    WITH numbered AS MATERIALIZED ({NUMBERED}),
    steps AS MATERIALIZED (
        SELECT minute, series, sign, unnest(_step_ids) AS step_id, unnest(_step_calls) AS calls,
            (unnest(_step_critical_ns) + coalesce(unnest(_step_overlap_ns), 0)) / 1e6 AS wall_ms,
            unnest(_step_call_ns) AS call_ns
        FROM numbered
    )
    SELECT minute, series, sign, {REQUESTS} AS measure, 0::DOUBLE AS value,
        CASE WHEN sign > 0 THEN started_at END AS started_at
    FROM numbered
    UNION ALL SELECT minute, series, sign, unnest([{literals(_MEASURED)}]), unnest(measured), NULL
    FROM numbered
    UNION ALL SELECT minute, series, sign,
        {_STEP} + if(calls = 1, {rollups.WALL_ONCE}, {rollups.WALL_REPEATED}), wall_ms, NULL
    FROM steps
    UNION ALL SELECT minute, series, sign, {_STEP} + {rollups.CALLS_REPEATED}, calls, NULL
    FROM steps WHERE calls != 1
    UNION ALL SELECT minute, series, sign, {_STEP} + {rollups.CALL_REPEATED},
        unnest(coalesce([ns / 1e6 FOR ns IN call_ns], [wall_ms])), NULL
    FROM steps WHERE calls != 1
"""
# A value that is taken out and put back must leave no mark on `most`.
_NETTED = """
    SELECT minute, series, sum(sign) AS sign, measure, value, started_at FROM ({})
    GROUP BY ALL HAVING sum(sign) != 0
"""
_BY_BUCKET = """
    SELECT minute, series, measure, _bucket(value) AS bucket, sum(sign)::BIGINT AS requests,
        if(min(sign) > 0, max(value), 'inf') AS most,
        min(started_at) AS first, max(started_at) AS last
    FROM ({}) WHERE value IS NOT NULL GROUP BY ALL
"""
_CELL = ["minute", "series", "measure"]


def count(
    store: Database, sources: Sequence[str], incoming: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Rows for `add`, of the requests that `described` gave."""
    change = " UNION ALL ".join(sources)
    learn_series(store, change, incoming)
    values = _NETTED.format(_VALUES) if len(sources) > 1 else _VALUES
    return store.execute(
        f"WITH change AS ({change}) {_BY_BUCKET.format(values)}", incoming=incoming
    )


def learn_series(store: Database, rows: str, incoming: pl.DataFrame | None) -> None:
    store.execute(
        f"""
        INSERT INTO _series
        SELECT (SELECT coalesce(max(series), 0) FROM _series) + row_number() OVER (), *
        FROM (SELECT DISTINCT {_SERIES} FROM ({rows}) EXCEPT SELECT {_SERIES} FROM _series)
        """,
        incoming=incoming,
    )


def add(store: Database, rows: pl.DataFrame, part: int) -> None:
    for table, minutes in reversed(MINUTES.items()):
        rows = summed(rows.with_columns(pl.col("minute") // minutes * minutes))
        _insert(store, table, rows, part)


def merge(store: Database, after_part: int) -> None:
    """Sum the rows of each period that has several parts, of which one is later than that."""
    for table in MINUTES:
        touched = store.execute(f"SELECT DISTINCT minute FROM {table} WHERE part > {after_part}")
        minutes = store.execute(f"""
            SELECT minute FROM {table} WHERE {_among(touched["minute"])}
            GROUP BY minute HAVING min(part) != max(part)
        """)["minute"]
        if len(minutes):
            rows = store.execute(f"DELETE FROM {table} WHERE {_among(minutes)} RETURNING *")
            _insert(store, table, summed(rows).filter(pl.col("requests") != 0), 0)


def _among(minutes: pl.Series) -> str:
    ends = literals([min(minutes, default=0), max(minutes, default=0)]).replace(",", " AND")
    return f"minute BETWEEN {ends} AND minute IN ({literals(minutes)})"


def summed(rows: pl.DataFrame, cell: Sequence[str] = _CELL) -> pl.DataFrame:
    totals = pl.col("requests").sum(), pl.col("most", "last").max(), pl.col("first").min()
    return rows.group_by(*cell, "bucket").agg(totals).sort(*cell, "bucket")


def with_only_top(rows: pl.DataFrame, cell: Sequence[str] = _CELL) -> pl.DataFrame:
    """Of rows that are `summed`. The other buckets' greatest values would take much room."""
    is_top = pl.any_horizontal(pl.col(cell).ne_missing(pl.col(cell).shift(-1)))
    return rows.with_columns(most=pl.when(is_top).then("most").otherwise(float("inf")))


def _insert(store: Database, table: str, rows: pl.DataFrame, part: int) -> None:
    rows = with_only_top(rows).with_columns(part=part)
    store.execute(f"INSERT INTO {table} BY NAME FROM incoming", incoming=rows)


def described(rows: str, sign: str, expired: bool, keys: Sequence[str]) -> str:
    """`rows` are like those of `_request_rows`, and `sign` is SQL."""
    kept = ", ".join(f"{literal(key)}, attributes ->> {json_pointer(key)}" for key in keys)
    has_key = " OR ".join(f"(resource ->> {json_pointer(key)}) IS NOT NULL" for key in keys)
    having = f"SELECT resource_id FROM _resources WHERE {has_key or 'false'}"
    return f"""
        SELECT {", ".join(DIMENSIONS)}, json_object({kept})::VARCHAR AS attributes,
            CASE WHEN _resource_id IN ({having}) THEN _resource_id END AS _resource_id,
            {expired} AS expired, {sign} AS sign, started_at,
            (epoch_us(started_at) // 60000000)::INTEGER AS minute,
            [{", ".join(_MEASURED.values())}] AS measured,
            _step_ids, _step_critical_ns, _step_overlap_ns, _step_calls, _step_call_ns
        FROM ({rows})
    """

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
_NUMBERED = f"""
    SELECT series, change.* FROM change JOIN _series AS known
    ON {" AND ".join(f"change.{n} IS NOT DISTINCT FROM known.{n}" for n in _SERIES.split(", "))}
"""
_VALUES = f"""
    WITH numbered AS MATERIALIZED ({_NUMBERED}),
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


def add(
    store: Database,
    sources: Sequence[tuple[str, str, bool]],
    keys: Sequence[str],
    part: int,
    incoming: pl.DataFrame | None = None,
) -> None:
    """A source is rows like those of `_request_rows`, SQL for their sign, and if they expired."""
    change = " UNION ALL ".join(_described(*source, keys) for source in sources)
    store.execute(
        f"""
        INSERT INTO _series
        SELECT (SELECT coalesce(max(series), 0) FROM _series) + row_number() OVER (), *
        FROM (SELECT DISTINCT {_SERIES} FROM ({change}) EXCEPT SELECT {_SERIES} FROM _series)
        """,
        incoming=incoming,
    )
    values = _NETTED.format(_VALUES) if len(sources) > 1 else _VALUES
    rows = store.execute(
        f"WITH change AS ({change}) {_BY_BUCKET.format(values)}", incoming=incoming
    )
    for table, minutes in reversed(MINUTES.items()):
        rows = _summed(rows.with_columns(pl.col("minute") // minutes * minutes))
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
            _insert(store, table, _summed(rows).filter(pl.col("requests") != 0), 0)


def _among(minutes: pl.Series) -> str:
    ends = literals([min(minutes, default=0), max(minutes, default=0)]).replace(",", " AND")
    return f"minute BETWEEN {ends} AND minute IN ({literals(minutes)})"


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    totals = pl.col("requests").sum(), pl.col("most", "last").max(), pl.col("first").min()
    return rows.group_by(*_CELL, "bucket").agg(totals).sort(*_CELL, "bucket")


def _insert(store: Database, table: str, rows: pl.DataFrame, part: int) -> None:
    is_top = pl.any_horizontal(pl.col(_CELL).ne_missing(pl.col(_CELL).shift(-1)))
    rows = rows.with_columns(most=pl.when(is_top).then("most").otherwise(float("inf")), part=part)
    store.execute(f"INSERT INTO {table} BY NAME FROM incoming", incoming=rows)


def _described(rows: str, sign: str, expired: bool, keys: Sequence[str]) -> str:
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

"""Rows that mean the same outside the store that made them, with names in place of its ids.

A lake's tables have these columns, so a change to them needs a new format of the lake.
"""

from collections.abc import Callable, Mapping
from functools import cache

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from tailgate_sql import schema
from tailgate_sql.schema import rollups
from tailgate_sql.schema.rollups import DIMENSIONS, EDGES, METRICS
from tailgate_sql.text import literals

SPANS, PHASES, REQUESTS, ROLLUPS = "spans", "phases", "requests", "rollups"
RESOURCES, DECLARED = "resources", "declared_budgets"

SERIES = [*DIMENSIONS, "attributes", "resource_id", "resource", "expired"]
CELL = ["minute", *SERIES, "step", "metric"]
# By the number of a measure, and by the kind of a step's.
OF_REQUESTS = [metric or "requests" for metric in METRICS]
OF_STEPS = ["wall_once", "wall_repeated", "calls_repeated", "call_repeated"]

_OF_STEP = f"(measure - {rollups.FIRST_OF_STEPS})"
_TABLES = {
    SPANS: "SELECT *, '' AS large_values FROM _spans",
    PHASES: "FROM _phases",
    REQUESTS: "FROM (SELECT * REPLACE ([''] AS step_ids) FROM _requests) _ "
    "SELECT * RENAME (step_ids AS steps)",
    RESOURCES: "FROM _resources",
    DECLARED: "FROM _declared_budgets",
}


def named_rollups(rows: str) -> str:
    """Of rows like those of `_rollups_1m`. `with_edges` finishes them."""
    return f"""
        SELECT to_timestamp(minute * 60::BIGINT) AS minute, {", ".join(SERIES)}, step,
            if(measure < {rollups.FIRST_OF_STEPS}, [{literals(OF_REQUESTS)}][measure + 1],
                [{literals(OF_STEPS)}][{_OF_STEP} % {rollups.PER_STEP} + 1]) AS metric,
            bucket, requests, most, first, last
        FROM ({rows}) JOIN _series USING (series)
        LEFT JOIN (SELECT resource_id, resource FROM _resources) ON resource_id = _resource_id
        LEFT JOIN _steps ON step_id = floor({_OF_STEP} / {rollups.PER_STEP})::INT
    """


def with_edges(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(bucket=EDGES[rows["bucket"].to_numpy()]).rename({"bucket": "up_to"})


def with_buckets(rows: pl.DataFrame) -> pl.DataFrame:
    buckets = np.searchsorted(EDGES, rows["up_to"].to_numpy()).astype(np.int16)
    return rows.with_columns(up_to=buckets).rename({"up_to": "bucket"})


def with_steps_as(
    requests: pl.DataFrame, column: str, convert: Callable[[pl.Series], pl.Series]
) -> pl.DataFrame:
    """Turns names into ids or back. `convert` takes them all at once, and names the result."""
    listed = requests[column].rechunk().to_arrow()
    values = convert(pl.Series(listed.values))
    converted = pa.LargeListArray.from_arrays(listed.offsets, values.rechunk().to_arrow())
    return requests.with_columns(pl.Series(column, converted)).rename({column: values.name})


@cache
def schemas() -> dict[str, pa.Schema]:
    rolled = f"""
        FROM ({named_rollups("FROM _rollups_1m")}) SELECT * REPLACE (0::DOUBLE AS bucket)
    """
    return schemas_of(_TABLES | {ROLLUPS: f"SELECT * RENAME (bucket AS up_to) FROM ({rolled})"})


def schemas_of(queries: Mapping[str, str]) -> dict[str, pa.Schema]:
    with duckdb.connect(config={"threads": 1, "enable_external_access": False}) as empty:
        empty.execute("SET TimeZone = 'UTC';" + "".join(schema.table_definitions().values()))
        return {name: empty.sql(sql).to_arrow_table().schema for name, sql in queries.items()}


@cache
def empty(table: str) -> pl.DataFrame:
    return pl.DataFrame(schemas()[table].empty_table())


def conformed(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    """With just that table's columns, in its order and types. A missing one is null."""
    return rows.select(
        (pl.col(name) if name in rows.columns else pl.repeat(None, pl.len())).cast(kind).alias(name)
        for name, kind in empty(table).schema.items()
    )

"""The critical path of a request inside another. Stored spans have only the outer one's."""

from typing import Any

import polars as pl

from tailgate_sql.read import Filter, Reader

_Rows = list[dict[str, Any]]


def use_own_path(
    reader: Reader, trace: Filter, ids: list[str], spans: _Rows, phases: _Rows
) -> None:
    """Attributes the spans `ids`, its root first, as a trace of their own, and updates the rows."""
    from tailgate_collector.attribution import attribute
    from tailgate_collector.span_table import SCHEMA

    root, span_id = int(ids[0], 16), pl.col("span_id")
    whole = pl.concat(part for _, part in reader.exported_batches(trace)).select(SCHEMA.names())
    own = whole.cast(SCHEMA).filter(
        span_id.is_in(pl.Series([int(each, 16) for each in ids], dtype=pl.UInt64).implode())
    )
    own = own.with_columns(parent_id=pl.when(span_id == root).then(0).otherwise("parent_id"))
    facts = attribute(own.cast(SCHEMA), reader.rules()[0], complete=True)
    paths = dict(facts.spans.select("span_id", "path_ns").rows())
    for row in spans:
        row["_path_ns"] = paths.get(int(row["span_id"], 16), row["_path_ns"])
    timed = facts.phases.select("span_id", "step", pl.col("end_ns") - pl.col("start_ns"), "path_ns")
    of_phases = {(call, step, ns): path for call, step, ns, path in timed.rows()}
    for row in phases:
        key = int(row["span_id"], 16), row["step"], round(row["duration_ms"] * 1e6)
        row["_path_ns"] = of_phases.get(key, row["_path_ns"])

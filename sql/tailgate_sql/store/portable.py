"""Takes in requests and rollups that another store or a lake made."""

import polars as pl

from tailgate_sql.schema import portable
from tailgate_sql.schema import rollups as measures
from tailgate_sql.store import histograms, rollups
from tailgate_sql.store.writing import Store

_TRACE = ["trace_hi", "trace_lo"]


def numbered(store: Store, requests: pl.DataFrame) -> pl.DataFrame:
    return portable.with_steps_as(requests, "steps", store.step_ids)


def add_requests(
    store: Store, requests: pl.DataFrame, resources: pl.DataFrame, declared: pl.DataFrame
) -> int:
    """Those whose spans are gone. Returns how many were new."""
    store.describe(resources, declared)
    requests = requests.join(store.locate(requests), _TRACE, "anti", maintain_order="left")
    if len(requests):
        batch = store.new_batch(0, imported=True)
        store.execute(f"UPDATE _batches SET has_spans = false WHERE batch = {batch}")
        rows = numbered(store, requests.drop("batch", "value_id"))
        store.insert(batch, _traces=requests.select(_TRACE).unique(), _requests=rows)
    return len(requests)


def add_rollups(store: Store, rows: pl.DataFrame) -> None:
    if rows.is_empty():
        return
    store.describe(rows.select("resource_id", "service", "resource").drop_nulls().unique())
    metric, step_id = pl.col("metric"), store.step_ids(rows["step"]).cast(pl.Int32)
    of_step = metric.replace_strict(portable.OF_STEPS, range(measures.PER_STEP), default=None)
    of_step += pl.lit(step_id) * measures.PER_STEP + measures.FIRST_OF_STEPS
    named = portable.OF_REQUESTS
    rows = portable.with_buckets(rows).with_columns(
        minute=(pl.col("minute").dt.epoch("s") // 60).cast(pl.Int32),
        measure=metric.replace_strict(named, range(len(named)), default=of_step).cast(pl.Int32),
        _resource_id="resource_id",
    )
    rows = rows.drop("resource", "step", "metric")
    histograms.learn_series(store, "FROM incoming", rows)
    counts = store.execute(
        f"WITH change AS (FROM incoming) SELECT minute, series, measure, bucket, requests, most, "
        f"first, last FROM ({histograms.NUMBERED})",
        incoming=rows,
    )
    rollups.save(store, rollups.add_counts(store, rollups.progress(store), counts))

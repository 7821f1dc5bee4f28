"""Two waits that a request's own span gets wrong: a job's in its broker, and one for a person."""

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Ints
from tailgate_collector.span_table import TRACE, Kind


def broker_waits(spans: pl.DataFrame, parent: Ints) -> Ints:
    """For each job that counts from its enqueue, the time since its producer's span ended."""
    is_job = spans["from_enqueue"].to_numpy()
    if not is_job.any():
        return np.zeros(len(spans), np.int64)
    is_producer = spans["kind"].to_numpy() == Kind.PRODUCER
    producer = trees.nearest_above(parent, is_producer)
    producer = np.where(producer >= 0, producer, parent)  # whoever sent it, of whatever kind
    linked = _linked_rows(spans)
    producer = np.where((linked >= 0) & is_producer[linked], linked, producer)
    waited = spans["start_ns"].to_numpy() - spans["end_ns"].to_numpy()[producer]
    return np.where(is_job & (producer >= 0), np.maximum(waited, 0), 0)


def _linked_rows(spans: pl.DataFrame) -> Ints:
    """The span of the same trace that each one's first link names, or -1."""
    written = pl.col("links").str.extract(r'"span_id":\s*"([0-9a-f]{16})"')
    linked = spans.select(*TRACE, span_id=written.str.to_integer(base=16, dtype=pl.UInt64))
    rows = spans.select(*TRACE, "span_id").with_row_index("row")
    found = linked.join(rows, [*TRACE, "span_id"], "left", maintain_order="left")
    return found["row"].cast(pl.Int64).fill_null(-1).to_numpy()


def queue_phases(nodes: pl.DataFrame) -> pl.DataFrame:
    return nodes.filter("from_enqueue", "is_request").select(
        "node",
        step=pl.lit("queue"),
        start_ns="start_ns",
        end_ns=pl.col("start_ns") + pl.col("queued_ns"),
        source=pl.lit("spans"),
        counted=True,
    )


def paused_times(timed: pl.DataFrame) -> Ints:
    """How long each node only waited for a person."""
    within = _within_pause(timed)
    waited: Ints = timed["critical_ns"].to_numpy() * within
    return trees.subtree_sums(timed["parent"].to_numpy(), waited) if within.any() else waited


def _within_pause(timed: pl.DataFrame) -> trees.Flags:
    parent = timed["parent"].to_numpy()
    return trees.nearest(parent, timed["paused"].to_numpy() & (parent >= 0)) >= 0


def without_pauses(
    timed: pl.DataFrame, requests: pl.DataFrame, paused: Ints
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Take the time in which a request only waited for a person out of it and its steps."""
    parent, root = timed["parent"].to_numpy(), timed["root"].to_numpy()
    if not (within := _within_pause(timed)).any():
        return timed.with_columns(paused_ns=0), requests.with_columns(paused_ns=0)
    before_token = np.zeros(len(root), np.int64)
    np.add.at(before_token, root, timed["before_token_ns"].to_numpy() * within)
    roots = requests["root"].to_numpy()
    requests = requests.with_columns(
        paused_ns=paused[roots],
        duration_ns=pl.col("duration_ns") - paused[roots],
        ttft_ns=pl.col("ttft_ns") - before_token[roots],
    )
    place = np.cumsum(~within) - 1
    kept = timed.with_columns(paused_ns=paused, parent=np.where(parent >= 0, place[parent], -1))
    return kept.filter(~within), requests

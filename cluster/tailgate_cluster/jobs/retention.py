"""Removes spans, then facts, then rollups, when they are too old or the lake is too large."""

import math
from functools import partial

import polars as pl

from tailgate_cluster.jobs.changes import Change, Task, Work, rollups_entry
from tailgate_cluster.jobs.ingest import without_leftovers
from tailgate_cluster.jobs.partition import OF_TRACES, Partition
from tailgate_cluster.lake import Entry, Kind, entries, parquet
from tailgate_collector.span_table import TRACE
from tailgate_sql.schema.portable import PHASES, REQUESTS, RESOURCES, ROLLUPS, SPANS
from tailgate_sql.store.retention import SPARED_S
from tailgate_sql.store.scratch import Counted


def too_old(work: Work) -> list[Task]:
    limits, snapshot = work.snapshot.state.limits, work.snapshot
    spans, facts = (work.now - ms / 1000 for ms in (limits.spans_ms, limits.facts_ms))
    has_old_spans = (pl.col("spans") > 0) & (pl.col("spans_from") < spans)
    has_old_facts = pl.col("facts_from") < facts
    tasks: list[Task] = [
        partial(expire, work, group, group.facts_from < facts, "age")
        for group in snapshot.entries(Kind.GROUP, has_old_spans | has_old_facts)
    ]
    is_forgotten = pl.col("expired_low") < snapshot.state.rollups_from_s * 1e6
    tasks += (partial(forget, work, each) for each in snapshot.entries(Kind.ROLLUPS, is_forgotten))
    oldest = min(snapshot.groups["first"][:1], default=snapshot.state.last_batch + 1)
    if unused := [each.name for each in snapshot.entries(Kind.INDEX, pl.col("last") < oldest)]:
        tasks.append(partial(Change, unused))
    return tasks or _too_large(work)


def _too_large(work: Work) -> list[Task]:
    """Facts outlast spans, but may not crowd them out altogether. Imports go last."""
    excess = work.snapshot.bytes - work.snapshot.state.limits.max_bytes
    if excess <= 0:
        return []
    groups = work.snapshot.groups
    settled = groups.filter(pl.col("arrived") < work.now - SPARED_S).sort("imported", "first")
    with_spans, without = (settled.filter((pl.col("spans") > 0) == has) for has in (True, False))
    takes_facts = len(without) > 0 and groups["spans"].sum() <= groups["requests"].sum()
    chosen = without if takes_facts or with_spans.is_empty() else with_spans
    enough = chosen.filter(pl.col("bytes").cum_sum() - pl.col("bytes") < excess)
    return [partial(expire, work, g, not g.rows(SPANS), "size") for g in entries.from_frame(enough)]


def expire(work: Work, group: Entry, facts_too: bool, why: str) -> Change:
    """A trace that is dated later than it arrived ages from its date."""
    limits, change = work.snapshot.state.limits, Change()
    age_ms = limits.facts_ms if facts_too else limits.spans_ms
    later = _dated_from(work, group, (work.now - age_ms / 1000) * 1e6 if why == "age" else math.inf)
    written = {}
    for table in OF_TRACES if facts_too else (SPANS, PHASES):
        is_needed = len(later) or table == REQUESTS
        rows = parquet.frame_of(work.objects, [group] if is_needed else [], table)
        kept = rows.join(later, TRACE, "semi", maintain_order="left")
        written[table] = parquet.write(work.objects, table, kept)
        if table != PHASES and (removed := group.rows(table) - len(kept)):
            change.counts[f"removed: {table} by {why}"] = removed
        if table == REQUESTS:
            going = rows.join(later, TRACE, "anti")
            counted = [Counted(going, group.keys, -1), Counted(going, group.keys, expired=True)]
            with Partition(work) as partition:
                senders = parquet.frame_of(work.objects, [group], RESOURCES)
                change.add_rollups(work, partition.rollups_of(counted, senders))
    due = {"facts_from" if facts_too else "spans_from": min(later["latest"], default=0) / 1e6}
    successor = group.changed(written, waits=False, **(due if len(later) else {}))
    return change.replace(group, without_leftovers(successor))


def _dated_from(work: Work, group: Entry, moment_us: float) -> pl.DataFrame:
    is_possible = any((each.latest or 0) >= moment_us for each in group.files)
    groups, columns = [group] if is_possible else [], [*TRACE, "started_at"]
    starts = pl.concat(
        parquet.frame_of(work.objects, groups, t, columns) for t in (SPANS, REQUESTS)
    )
    traces = starts.group_by(TRACE).agg(latest=pl.col("started_at").max().dt.epoch("us"))
    return traces.filter(pl.col("latest") >= moment_us)


def forget(work: Work, entry: Entry) -> Change:
    rows = parquet.frame_of(work.objects, [entry], ROLLUPS)
    is_old = pl.col("minute").dt.epoch("s") < work.snapshot.state.rollups_from_s
    kept = rows.filter(~(pl.col("expired") & is_old))
    written = rollups_entry(work.objects, kept, entry.first, entry.last, entry.arrived)
    return Change([entry.name], [each.changed(low=entry.low, high=entry.high) for each in written])

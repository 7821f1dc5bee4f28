"""Derives a group's facts or rollups again in place, under new rules or once a root is overdue."""

from functools import partial

import polars as pl

from tailgate_cluster.jobs.changes import Change, Task, Work
from tailgate_cluster.jobs.partition import (
    OF_TRACES,
    SPAN,
    Partition,
    one_of_each_declaration,
    rootless,
    with_value_ids,
)
from tailgate_cluster.lake import Entry, Kind, parquet
from tailgate_collector.span_table import TRACE
from tailgate_sql.schema.portable import DECLARED, REQUESTS, RESOURCES, SPANS
from tailgate_sql.store import rebuild
from tailgate_sql.store.scratch import Counted


def is_overdue(now: float) -> pl.Expr:
    return pl.col("arrived") <= now - rebuild.WAIT_FOR_PARENT_S


def overdue_roots(work: Work) -> list[Task]:
    groups = work.snapshot.entries(Kind.GROUP, pl.col("waits"), is_overdue(work.now))
    return [partial(derive_again, work, group, False) for group in groups]


def stale_groups(work: Work) -> list[Task]:
    """Newest first, as those are looked at most."""
    state = work.snapshot.state
    has_old_rules = (pl.col("spans") > 0) & (pl.col("rules") != state.rules_number)
    has_old_keys = pl.col("keys") != pl.lit(state.keys, pl.List(pl.String))
    groups = work.snapshot.entries(Kind.GROUP, has_old_rules | has_old_keys)
    return [
        partial(derive_again, work, group, True)
        if group.rows(SPANS) and group.rules != state.rules_number
        else partial(roll_up_again, work, group)
        for group in reversed(groups)
    ]


def roll_up_again(work: Work, group: Entry) -> Change:
    requests, senders = (parquet.frame_of(work.objects, [group], t) for t in (REQUESTS, RESOURCES))
    keys = tuple(work.snapshot.state.keys)
    with Partition(work) as partition:
        change = partition.finish(_in_place_of(requests, group.keys, requests, keys), senders)
    return change.replace(group, group.changed(keys=keys))


def _in_place_of(
    old: pl.DataFrame, old_keys: tuple[str, ...], new: pl.DataFrame, keys: tuple[str, ...]
) -> list[Counted]:
    return [Counted(old, old_keys, -1), Counted(new, keys)]


def derive_again(work: Work, group: Entry, is_whole: bool) -> Change:
    """Every trace that has spans, or else those without a root."""
    state = work.snapshot.state
    old = {t: parquet.frame_of(work.objects, [group], t) for t in (*OF_TRACES, RESOURCES, DECLARED)}
    traces = old[SPANS].select(TRACE).unique() if is_whole else rootless(old[SPANS], old[REQUESTS])
    complete = group.imported or group.arrived <= work.now - rebuild.WAIT_FOR_PARENT_S
    if traces.is_empty():
        return Change().replace(group, group.changed(waits=False))
    spans = old[SPANS].join(traces, TRACE, "semi")
    with Partition(work) as partition:
        received = partition.as_received(spans, old[RESOURCES].unique("resource_id"))
        partition.add(partition.writer().attribute(received, complete), 0)
        new, batches = partition.tables(), spans.select("batch", *TRACE).unique()
        new[SPANS] = new[SPANS].update(spans.select(*SPAN, "value_id", "large_values"), SPAN)
        new[REQUESTS] = with_value_ids(new[REQUESTS], new[SPANS])
        for table in OF_TRACES:
            others = old[table].join(traces, TRACE, "anti", maintain_order="left")
            new[table] = pl.concat([others, new[table].update(batches, TRACE)])
        new[DECLARED] = one_of_each_declaration(pl.concat([old[DECLARED], new[DECLARED]]))
        keys = tuple(state.keys)
        counted = _in_place_of(old[REQUESTS], group.keys, new[REQUESTS], keys)
        change = partition.finish(counted, new.pop(RESOURCES).vstack(old[RESOURCES]))
    successor = group.changed(
        {table: parquet.write(work.objects, table, rows) for table, rows in new.items()},
        revised=work.version,
        waits=not complete and len(rootless(new[SPANS], new[REQUESTS])) > 0,
        rules=state.rules_number if is_whole else group.rules,
        keys=keys,
    )
    return change.replace(group, successor)

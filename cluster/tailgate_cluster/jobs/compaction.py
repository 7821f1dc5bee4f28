"""Joins small files, and splits the index by key as it grows."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from tailgate_cluster.jobs.changes import Change, Task, Work, rollups_entry
from tailgate_cluster.jobs.partition import OF_TRACES, one_of_each_declaration, one_of_each_sender
from tailgate_cluster.jobs.rebuild import is_overdue
from tailgate_cluster.lake import Entry, Kind, entries, parquet, trace_index
from tailgate_cluster.lake.entries import INDEX
from tailgate_sql.schema.portable import DECLARED, RESOURCES, ROLLUPS, SPANS
from tailgate_sql.store.scratch import summed_rollups

_FEWEST = 8  # that are worth joining while more may come
_LARGE = 0.5
_SPLIT_BITS = 3
_LONGEST_S = 86_400
_SHARE_OF_RETENTION = 0.05  # by which a group may outlive its oldest traces


def small_files(work: Work, thorough: bool = False) -> list[Task]:
    """Unless `thorough`, it waits until joining at least doubles a file."""
    tasks: list[Task] = [partial(join_groups, work, run) for run in _group_runs(work, thorough)]
    # The newest stay apart, as a serving store that has only some of them would start again.
    is_ready = pl.lit(thorough) | is_overdue(work.now)
    rollups = work.snapshot.entries(Kind.ROLLUPS, pl.col("fill") < _LARGE, is_ready)
    tasks += (partial(join_rollups, work, run) for run in _runs(rollups, thorough))
    ranges: dict[tuple[int, int], list[Entry]] = {}
    for each in work.snapshot.entries(Kind.INDEX):
        ranges.setdefault((each.level, each.low >> _bits_within(each.level)), []).append(each)
    for (level, _), own in ranges.items():
        small = [each for each in own if each.fill < _LARGE]
        tasks += (partial(join_index, work, run, level) for run in _runs(small, thorough))
        if len(large := [each for each in own if each.fill >= _LARGE]) >= 2**_SPLIT_BITS:
            tasks.append(partial(join_index, work, large[: 2**_SPLIT_BITS], level + 1))
    return tasks


def _bits_within(level: int) -> int:
    return trace_index.KEY_BITS - _SPLIT_BITS * level


def _group_runs(work: Work, thorough: bool) -> Iterator[Sequence[Entry]]:
    """Young groups stay small, as most late spans are theirs."""
    is_old, limits = is_overdue(work.now), work.snapshot.state.limits
    is_ready = (is_old | pl.col("imported")) & ~pl.col("waits") & (pl.col("fill") < _LARGE)
    is_ready &= (pl.col("spans_from") <= pl.col("arrived")) | (pl.col("spans") == 0)
    is_ready &= pl.col("facts_from") <= pl.col("arrived")
    alike = pl.struct("rules", "keys", ready=is_ready, old=is_old, has=pl.col("spans") > 0)
    chains = work.snapshot.groups.with_columns(chain=alike.rle_id(), ready=is_ready)
    chains = chains.filter("ready", pl.len().over("chain") > 1)
    for chain in chains.drop("ready").partition_by("chain", include_key=False):
        groups = entries.from_frame(chain)
        age_ms = limits.spans_ms if groups[0].rows(SPANS) else limits.facts_ms
        yield from _runs(groups, thorough, min(age_ms / 1000 * _SHARE_OF_RETENTION, _LONGEST_S))


def _runs(
    chain: Sequence[Entry], thorough: bool, longest_s: float = float("inf")
) -> Iterator[Sequence[Entry]]:
    run: list[Entry] = []
    for each in chain:
        is_long = run and each.arrived - run[0].first_arrived > longest_s
        if is_long or sum(other.fill for other in run) + each.fill > 1:
            yield from [run] if len(run) > 1 else ()
            run = []
        run.append(each)
    while not thorough and run and 2 * run[0].fill > sum(each.fill for each in run):
        del run[0]
    if len(run) >= (2 if thorough else _FEWEST):
        yield run


def join_groups(work: Work, run: Sequence[Entry]) -> Change:
    rows = {table: parquet.rows_of(work.objects, run, table) for table in OF_TRACES}
    rows[RESOURCES] = one_of_each_sender(parquet.frame_of(work.objects, run, RESOURCES))
    rows[DECLARED] = one_of_each_declaration(parquet.frame_of(work.objects, run, DECLARED))
    arrived = max(each.arrived for each in run)
    joined = run[0].changed(
        {table: parquet.write(work.objects, table, each) for table, each in rows.items()},
        last=run[-1].last,
        arrived=arrived,
        spans_from=arrived,
        facts_from=arrived,
        revised=max(each.revised for each in run),
        imported=all(each.imported for each in run),
    )
    return Change([each.name for each in run], [joined])


def join_rollups(work: Work, run: Sequence[Entry]) -> Change:
    rows = parquet.frame_of(work.objects, run, ROLLUPS)
    # If all cancel out, a serving store that has only some must still learn of it.
    sums = sums if len(sums := summed_rollups(rows)) else rows.head(1).with_columns(requests=0)
    first, last = min(each.first for each in run), max(each.last for each in run)
    (joined,) = rollups_entry(work.objects, sums, first, last, max(each.arrived for each in run))
    ends = {"low": min(each.low for each in run), "high": max(each.high for each in run)}
    return Change([each.name for each in run], [joined.changed(None, **ends)])


def join_index(work: Work, run: Sequence[Entry], level: int) -> Change:
    """Into a file for each range of keys at that level."""
    oldest = min(work.snapshot.groups["first"][:1], default=0)
    rows = parquet.frame_of(work.objects, run, INDEX).filter(pl.col("batch").abs() >= oldest)
    change = Change([each.name for each in run])
    ranges = rows.with_columns(
        range=pl.col("key") // 2 ** min(_bits_within(level), 62) * bool(level)
    )
    for own in ranges.partition_by("range", include_key=False):
        change.added += trace_index.write(work.objects, trace_index.netted(own), work.now, level)
    return change

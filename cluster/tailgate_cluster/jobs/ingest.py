"""From the journal to the tables: decode, shuffle by trace, attribute, and write."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from tailgate_cluster.jobs.changes import Change, Work
from tailgate_cluster.jobs.partition import OF_TRACES, Partition, Tables, rootless, with_value_ids
from tailgate_cluster.lake import Entry, Kind, journal, objects_at, parquet, trace_index
from tailgate_cluster.lake.journal import Content, Item
from tailgate_cluster.workers import Workers
from tailgate_collector.pipeline import WriteResult, deliveries
from tailgate_collector.span_table import SCHEMA, TRACE
from tailgate_sql.schema import portable
from tailgate_sql.schema.portable import DECLARED, REQUESTS, RESOURCES, SPANS
from tailgate_sql.store.scratch import Counted

SPANS_PER_TASK = 160_000
BYTES_PER_TASK = 64 * 2**20
_FEWEST_PER_TASK = 40_000  # as each has a fixed cost

_Decoded = tuple[list[pl.DataFrame], Counter[str]]


def size_in_tasks(item: Item) -> float:
    return max(item.spans / SPANS_PER_TASK, item.bytes / BYTES_PER_TASK)


def store(workers: Workers, work: Work, items: Sequence[Item]) -> tuple[list[Change], int]:
    """Of one kind of content. Also returns how many batches it numbered."""
    first = work.snapshot.state.last_batch + 1
    if (content := items[0].content) in (Content.REQUESTS, Content.ROLLUPS):
        task = add_requests if content == Content.REQUESTS else add_rollups
        return workers.gather([workers.submit(partial(task, work, items[0], first))]), 1
    spread = min(workers.width(), sum(item.spans for item in items) // _FEWEST_PER_TASK)
    parts = max(math.ceil(sum(map(size_in_tasks, items)) - 0.25), spread, 1)
    decoded = [
        workers.submit(partial(decode, work.snapshot.url, items[n::parts], parts))
        for n in range(min(parts, len(items)))
    ]
    attributed = [
        workers.submit(
            partial(attribute, work, first + n, content == Content.LIVE),
            *(workers.submit(partial(piece, n), each) for each in decoded),
            place=n / parts if parts > 1 else None,  # for the copies of the index
        )
        for n in range(parts)
    ]
    del decoded  # or Dask would keep them to the end
    changes: list[Change] = workers.gather(attributed)
    if moved := [each.moved for each in changes if each.moved is not None and len(each.moved)]:
        traces = pl.concat(moved)
        tasks = (
            partial(remove, work, g, traces.filter(pl.col("batch").is_between(g.first, g.last)))
            for g in work.snapshot.groups_of(traces["batch"])
        )
        changes += workers.gather([workers.submit(task) for task in tasks])
    return changes, parts


def decode(url: str, items: Sequence[Item], parts: int) -> _Decoded:
    """Each part is a range of the traces' keys."""
    found, counts = [], Counter[str]()
    for item in items:
        for encoding, record in journal.records(objects_at(url), item):
            if encoding == journal.COUNTS:
                counts.update(json.loads(record))
            else:
                found.append(deliveries.Delivery(None, 0, Counter(), _ENCODINGS[encoding], record))
    spans = pl.concat([SCHEMA.to_frame(), *deliveries.tables_of(found)], rechunk=True)
    if parts == 1:
        return [spans], counts
    part = trace_index.keys_of(spans) // np.int64(2**trace_index.KEY_BITS // parts + 1)
    return [spans.filter(part == n) for n in range(parts)], counts


_ENCODINGS = {each.value: each for each in deliveries.Encoding}


def piece(part: int, decoded: _Decoded) -> _Decoded:
    spans, counts = decoded
    return [spans[part]], Counter() if part else counts


def attribute(work: Work, batch: int, live: bool, *pieces: _Decoded) -> Change:
    with Partition(work) as partition:
        writer, change = partition.writer(), partition.change
        change.result = result = writer.merge_in(writer.prepare(s for (s,), _ in pieces), live)
        change.counts = sum((counts for _, counts in pieces), Counter())
        if live:
            change.counts += {"accepted": result.new, "duplicate": result.duplicates}
            change.counts += {f"refused: {why}": n for why, n in result.refused().items()}
        if not partition.added:
            return change
        tables = partition.tables()
        tables[SPANS] = partition.with_large_values(tables[SPANS], batch)
        tables[REQUESTS] = with_value_ids(tables[REQUESTS], tables[SPANS])
        return _as_new_batch(partition, tables, batch, live)


def _as_new_batch(partition: Partition, tables: Tables, batch: int, live: bool) -> Change:
    work, change, state = partition.work, partition.change, partition.work.snapshot.state
    for table in tables.keys() & OF_TRACES:
        tables[table] = tables[table].with_columns(batch=pl.lit(batch, pl.Int32))
    files = (parquet.write(work.objects, table, rows) for table, rows in tables.items())
    group = Entry(
        Kind.GROUP,
        tuple(filter(None, files)),
        batch,
        batch,
        arrived=work.now,
        first_arrived=work.now,
        spans_from=work.now,
        facts_from=work.now,
        revised=work.version,
        imported=not live,
        waits=live and len(rootless(tables[SPANS], tables[REQUESTS])) > 0,
        rules=state.rules_number,
        keys=tuple(state.keys),
    )
    indexed = tables.get(SPANS, tables[REQUESTS]).select("batch", *TRACE).unique()
    counted, senders = [Counted(tables[REQUESTS], group.keys)], tables[RESOURCES]
    if (moved := change.moved) is not None and len(moved):
        indexed = pl.concat([indexed, moved.with_columns(-pl.col("batch"))])
        counted += partition.taken_out(moved)
        senders = pl.concat([senders, partition.senders(moved)])
    change.added += [
        group,
        *trace_index.write(work.objects, trace_index.rows_for(indexed), work.now),
    ]
    return partition.finish(counted, senders)


def remove(work: Work, group: Entry, traces: pl.DataFrame) -> Change:
    """Write a group again without the traces that have moved on."""
    written = {}
    for table in OF_TRACES:
        if file := group.file(table):
            rows = parquet.read(work.objects, file)
            ids = pl.DataFrame(rows.select(TRACE)).with_row_index()
            if len(kept := ids.join(traces, TRACE, "anti", maintain_order="left")) < len(rows):
                written[table] = parquet.write(
                    work.objects, table, rows.take(kept["index"].to_arrow())
                )
    return Change().replace(group, without_leftovers(group.changed(written)))


def without_leftovers(group: Entry) -> Entry:
    """With no trace left, the other files describe nothing."""
    if group.file(SPANS) or group.file(REQUESTS):
        return group
    return group.changed(dict.fromkeys(each.table for each in group.files))


def _frames(work: Work, item: Item) -> list[pl.DataFrame]:
    return [pl.read_ipc_stream(record) for _, record in journal.records(work.objects, item)]


def add_requests(work: Work, item: Item, batch: int) -> Change:
    names = (REQUESTS, RESOURCES, DECLARED)
    frames = zip(names, _frames(work, item), strict=True)
    tables = {table: portable.conformed(table, rows) for table, rows in frames}
    with Partition(work) as partition:
        known = partition.locate(tables[REQUESTS])
        tables[REQUESTS] = new = tables[REQUESTS].join(known, TRACE, "anti", maintain_order="left")
        partition.change.result = WriteResult(len(new))
        return _as_new_batch(partition, tables, batch, False) if len(new) else partition.change


def add_rollups(work: Work, item: Item, batch: int) -> Change:
    (change := Change()).add_rollups(work, *_frames(work, item))
    return change

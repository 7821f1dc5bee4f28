"""Brings a serving store from any earlier version of its lake to the latest.

It needs no log of changes: an entry's name says whether the store has seen it.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from tailgate_cluster.jobs.partition import one_of_each_declaration, one_of_each_sender
from tailgate_cluster.jobs.rebuild import is_overdue
from tailgate_cluster.lake import Kind, Snapshot, entries
from tailgate_cluster.serving.scanning import Question, Scanner
from tailgate_sql.schema import portable
from tailgate_sql.schema.portable import DECLARED, REQUESTS, RESOURCES, ROLLUPS
from tailgate_sql.store import portable as importing
from tailgate_sql.store.serving import Position, ServingStore, Summary

MOST_HELD = 1_000_000  # of the newest requests

_DAY_US = 86_400 * 10**6
_IDS = ("batch", "trace_hi", "trace_lo")


class Update:
    def __init__(self, store: ServingStore, snapshot: Snapshot, scanner: Scanner) -> None:
        self._store, self._snapshot, self._scanner = store, snapshot, scanner

    def run(self, lake: str) -> None:
        """Within the caller's transaction."""
        store, snapshot = self._store, self._snapshot
        was, check = store.position(), store.hash_check()
        if (was.lake, was.hash_check) != (lake, check) or was.version > snapshot.version:
            store.start_afresh()
            was = Position(lake, hash_check=check)
        held = snapshot.groups.filter(pl.col("requests").cum_sum(reverse=True) > MOST_HELD)
        held_from = max(was.held_from, *(held["last"][-1:] + 1), 0)
        now = replace(was, version=snapshot.version, held_from=held_from)
        gone, new = store.exchange_entries(
            snapshot.stored.rows.filter(pl.col("kind") != Kind.INDEX.value)
        )
        is_new = pl.col("name").is_in(new.implode())
        self._groups(gone.filter(kind=Kind.GROUP.value), snapshot.groups.filter(is_new), was, now)
        self._rollups(snapshot.rows(Kind.ROLLUPS).with_columns(is_new=is_new), was.version)
        store.reach(now, self._summary())

    def _frames(self, rows: pl.DataFrame, question: Question) -> Iterator[pl.DataFrame]:
        found = (entry.file(question.table) for entry in entries.from_frame(rows))
        return map(pl.DataFrame, self._scanner.tables(list(filter(None, found)), question))

    def _whole(self, rows: pl.DataFrame, table: str) -> Iterator[pl.DataFrame]:
        return self._frames(rows, Question(table, portable.schemas()[table].names))

    def _groups(self, gone: pl.DataFrame, new: pl.DataFrame, was: Position, now: Position) -> None:
        store, is_revised = self._store, pl.col("revised") > was.version
        if len(gone):  # their successors have at most lost some traces, unless they were revised
            ids = self._requests(new.filter(~is_revised), _IDS, now)
            store.remove_batches(gone, pl.concat([portable.empty(REQUESTS).select(_IDS), *ids]))
        store.add_batches(new)
        revised = new.filter(is_revised)
        for requests in self._requests(revised, portable.schemas()[REQUESTS].names, now):
            store.add_requests(requests, now.held_from)
        for resources in self._whole(revised, RESOURCES):
            store.describe(one_of_each_sender(resources))
        for declared in self._whole(revised, DECLARED):
            store.describe(portable.empty(RESOURCES), one_of_each_declaration(declared))

    def _requests(
        self, groups: pl.DataFrame, columns: tuple[str, ...] | list[str], now: Position
    ) -> Iterator[pl.DataFrame]:
        is_held = pl.col("first") >= now.held_from
        sampled = Question(REQUESTS, columns, hints=[now.wanted], hash_check=now.hash_check)
        yield from self._frames(groups.filter(~is_held), sampled)
        yield from self._frames(groups.filter(is_held), Question(REQUESTS, columns))

    def _rollups(self, rollups: pl.DataFrame, seen: int) -> None:
        """Sums of rows that it has with rows that it lacks cannot be added, so those days are
        read again."""
        is_unseen = pl.col("is_new") & (pl.col("last") > seen)
        mixed = rollups.filter(is_unseen, pl.col("first") <= seen)
        first, last = 0, -1
        if len(mixed):
            first, last = min(mixed["low"]) // _DAY_US, max(mixed["high"]) // _DAY_US
            self._store.remove_days(first, last)
            is_near = (pl.col("high") // _DAY_US >= first) & (pl.col("low") // _DAY_US <= last)
            for rows in self._whole(rollups.filter(~is_unseen, is_near), ROLLUPS):
                day = pl.col("minute").dt.epoch("us") // _DAY_US
                importing.add_rollups(self._store, rows.filter(day.is_between(first, last)))
        for rows in self._whole(rollups.filter(is_unseen), ROLLUPS):
            importing.add_rollups(self._store, rows)

    def _summary(self) -> Summary:
        snapshot, state = self._snapshot, self._snapshot.state
        keys = set(state.keys)
        for own in snapshot.groups.filter(pl.col("requests") > 0)["keys"].unique():
            keys &= set(own)
        complete = snapshot.groups.filter(is_overdue(time.time()), ~pl.col("waits"))
        return Summary(
            state.last_batch,
            max(complete["last"][-1:], default=0),
            state.rules,
            snapshot.rebuilt,
            tuple(sorted(keys)),
            state.pooled,
            state.large_keys,
            state.counters | {"last lake_bytes": snapshot.bytes},
            state.rollups_from_s,
        )

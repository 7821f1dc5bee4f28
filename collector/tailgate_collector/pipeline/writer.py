"""Writes spans to the store, and keeps its facts in step with the rules."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass

import polars as pl

from tailgate_budgets import Budgets, Rule
from tailgate_collector.attribution import attribute
from tailgate_collector.pipeline import merge
from tailgate_collector.pipeline.deriving import derive, needing_values
from tailgate_collector.pipeline.dropping import without_attributes
from tailgate_collector.span_table import SCHEMA, TRACE
from tailgate_sql.query import Client
from tailgate_sql.read import DIMENSIONS
from tailgate_sql.schema import large_values
from tailgate_sql.schema.mentions import mentions
from tailgate_sql.store import Facts, Store, portable, rebuild, rollups, trace_index

MAX_TRACE_SPANS = 200_000
EXPIRED = "belongs to a trace whose spans have expired"
EXCESS = f"is beyond the {MAX_TRACE_SPANS:,} spans that a trace may have"

_MAX_FULL_TRACES = 1000
_INDEXED_PER_ROLLED = 6


@dataclass(frozen=True)
class WriteResult:
    new: int = 0
    duplicates: int = 0
    expired: int = 0
    excess: int = 0

    def __add__(self, other: "WriteResult") -> "WriteResult":
        return WriteResult(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def refused(self) -> Counter[str]:
        return +Counter({EXPIRED: self.expired, EXCESS: self.excess})

    def warn(self) -> None:
        for reason, number in self.refused().items():
            logging.getLogger("tailgate").warning("%s refused: %s", f"{number:,}", reason)


@dataclass(frozen=True)
class Prepared:
    """Spans on which the work that needs no store is done."""

    split: large_values.Split
    facts: Facts | None = None  # as they are if no trace of these is stored yet
    rules: Sequence[Rule] = ()

    def __len__(self) -> int:
        return len(self.split.spans)


class Writer:
    """Safe to share between threads; their writes take turns."""

    has_server = False

    def __init__(self, store: Store) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.budgets: Callable[[], Budgets] = Budgets  # for all but the rules
        self._full = SCHEMA.to_frame().select(TRACE)  # traces that take no more spans
        self._rules = rebuild.rules(store)

    @property
    def client(self) -> Client:
        return self.store.client

    def prepare(self, tables: Iterable[pl.DataFrame], *, attributes: bool = False) -> Prepared:
        """Takes no lock, so that it can run while other spans are written."""
        split, rules = large_values.split(tables, SCHEMA.to_frame()), self._rules
        if not attributes or not 0 < len(split.spans) <= MAX_TRACE_SPANS:
            return Prepared(split)
        if split.texts and needing_values(split.spans, rules).any():
            return Prepared(split)
        return Prepared(split, attribute(merge.one_of_each(split.spans), rules), rules)

    def write(
        self,
        spans: pl.DataFrame | Prepared,
        then: Callable[[WriteResult], None] | None = None,
        *,
        live: bool = False,
    ) -> WriteResult:
        """Store `spans` and correct the traces they join. `then` runs in the same transaction."""
        if isinstance(spans, pl.DataFrame):
            globs = () if live else self.budgets().drop_attributes  # live ones lost theirs already
            spans = self.prepare([without_attributes(spans, globs)])
        with self.lock:
            full = self._full
            try:
                with self.store.transaction():
                    result = self.merge_in(spans, live)
                    if then:
                        then(result)
            except BaseException:
                self._full = full
                raise
        if not live:
            result.warn()
            self.catch_up()
        return result

    def merge_in(self, prepared: Prepared, live: bool) -> WriteResult:
        """Within the caller's transaction."""
        self.store.save_values(prepared.split)
        spans, offered = prepared.split.spans, len(prepared)
        if not offered:
            return WriteResult()
        early = prepared.facts if prepared.rules is self._rules and live else None
        if len(self._full):
            spans = spans.join(self._full, on=TRACE, how="anti")
        excess, expired = offered - len(spans), 0
        located = self.store.locate(spans)
        known = pl.concat([located.select(TRACE), self._full])
        if early and not len(known):
            self._add([(spans, early)], located, live)
            return WriteResult(len(early.spans), offered - len(early.spans))
        stored = (
            self._lean(self.store.spans_of(located).cast(SCHEMA)) if len(located) else spans.clear()
        )
        if len(located) and len(only_facts := located.join(stored, on=TRACE, how="anti")):
            # Facts made from the late spans alone would be worse than those that are there.
            spans, located = (t.join(only_facts, on=TRACE, how="anti") for t in (spans, located))
            expired = offered - excess - len(spans)
        merged = merge.one_of_each(pl.concat([stored, spans]))
        duplicates = len(stored) + len(spans) - len(merged)
        if len(merged) > MAX_TRACE_SPANS:
            merged = self._within_limit(merged, stored)
        new = len(merged) - len(stored)
        if len(stored):
            unchanged = merge.unchanged_traces(stored, merged)
            merged, located = (t.join(unchanged, on=TRACE, how="anti") for t in (merged, located))
        parts: list[tuple[pl.DataFrame, Facts | None]] = [(merged, None)]
        if early:
            parts = [
                (merged.join(known, on=TRACE, how="anti"), early.without(known)),
                (merged.join(known, on=TRACE, how="semi"), None),
            ]
        self._add(parts, located, live)
        return WriteResult(new, duplicates, expired, offered - new - duplicates - expired)

    def _add(
        self, parts: list[tuple[pl.DataFrame, Facts | None]], located: pl.DataFrame, live: bool
    ) -> None:
        """As one batch, in place of `located`. A part is spans, and their facts if known."""
        every = [
            derive(self.store, spans, self._rules, self.budgets(), not live, early)
            for spans, early in parts
            if len(spans)
        ]
        if every:
            self.store.remove(located)
            batch = self.store.new_batch(sum(len(each.spans) for each in every), imported=not live)
            for facts in every:
                self.store.add(facts, batch)

    def _within_limit(self, merged: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
        """Of a trace that is too large, keep what is stored, then its root, then the earliest."""
        full = merged.group_by(TRACE).len().filter(pl.col("len") > MAX_TRACE_SPANS).select(TRACE)
        if not len(full):
            return merged
        self._full = pl.concat([self._full, full]).tail(_MAX_FULL_TRACES)
        known = stored.select(*TRACE, "span_id", known=True)
        return (
            merged.join(known, on=[*TRACE, "span_id"], how="left")
            .sort(pl.col("known").is_null(), pl.col("parent_id") != 0, "start_ns", "span_id")
            .filter(pl.int_range(pl.len()).over(TRACE) < MAX_TRACE_SPANS)
            .drop("known")
        )

    def add_requests(self, *tables: pl.DataFrame) -> int:
        """Those of another store, whose spans are gone. Returns how many were new."""
        with self.lock, self.store.transaction():
            return portable.add_requests(self.store, *tables)

    def add_rollups(self, rows: pl.DataFrame) -> None:
        with self.lock, self.store.transaction():
            portable.add_rollups(self.store, rows)

    def setting(self, key: str) -> str | None:
        return self.store.setting(key)

    def set_setting(self, key: str, value: str) -> None:
        with self.lock:
            self.store.set_setting(key, value)

    def reopen_if_failed(self) -> None:
        with self.lock:
            self.store.reopen_if_failed()

    def use_rules(self, rules: Sequence[Rule], *, force: bool = False) -> None:
        """New spans follow `rules` at once; `rebuild_some` brings the stored ones along."""
        with self.lock:
            if list(rules) == self._rules and not force:
                return
            rebuild.begin(self.store, rules)
            rollups.keep_keys(self.store, attribute_keys(self.budgets()), only=force)
            self._rules = list(rules)

    def rebuild_some(self) -> float | None:
        """Return the share of the rebuild that is done, or None if there was nothing to do."""
        with self.lock:
            done = rebuild.step(self.store, self.attribute)
        if done is not None:
            self.catch_up()
        return done

    def roll_up(self, fewest: int = rollups.FEWEST_REQUESTS) -> bool:
        """Extend the rollups or the index of traces, if `fewest` wait. Say if there may be more."""
        with self.lock:
            rollups.keep_keys(self.store, attribute_keys(self.budgets()))
            if rollups.step(self.store, fewest):
                return True
            return not rebuild.is_under_way(self.store) and trace_index.extend(
                self.store, fewest * _INDEXED_PER_ROLLED
            )

    def catch_up(self, fewest: int = rollups.FEWEST_REQUESTS) -> None:
        while self.roll_up(fewest):
            pass

    def stop_waiting(self, wait_s: float = rebuild.WAIT_FOR_PARENT_S) -> bool:
        """Make requests of some traces whose root is overdue. Say whether there may be more."""
        with self.lock:
            return rebuild.stop_waiting(self.store, self.attribute, wait_s)

    def attribute(self, spans: pl.DataFrame, complete: bool) -> Facts:
        """Of spans that were read from the store."""
        return derive(self.store, self._lean(spans), self._rules, self.budgets(), complete)

    def _lean(self, stored: pl.DataFrame) -> pl.DataFrame:
        """Format 1 has its large values in the rows."""
        self.store.save_values(split := large_values.split([stored], stored.clear()))
        return split.spans


def attribute_keys(budgets: Budgets) -> set[str]:
    """The attributes by which budgets select or split their requests."""
    parts = budgets.parts()
    selecting = (key for part in parts for key in mentions(part.where or "").keys)
    return {*selecting, *(key for part in parts for key in part.per if key not in DIMENSIONS)}

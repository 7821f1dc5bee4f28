"""Lands spans in the store, and keeps its facts in step with the rules."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from tailgate_budgets import Rule
from tailgate_collector import merge
from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import SCHEMA, TRACE
from tailgate_sql import rules as stored_rules
from tailgate_sql.store import Store

_REBUILD_SPANS = 50_000
_NEXT_STALE_BATCHES = f"""
    WITH sizes AS (
        SELECT batch, count(*) AS spans FROM _spans
        WHERE batch > $1 AND batch <= least($2, $1 + 10000) GROUP BY batch
    )
    SELECT batch FROM sizes JOIN _batches USING (batch)
    WINDOW by_age AS (ORDER BY batch)
    QUALIFY sum(spans) OVER by_age - spans < {_REBUILD_SPANS}
        AND arrived_at < first(arrived_at) OVER by_age + INTERVAL 1 HOUR
"""


@dataclass(frozen=True)
class Landed:
    new: int = 0
    duplicates: int = 0

    def __add__(self, other: "Landed") -> "Landed":
        return Landed(self.new + other.new, self.duplicates + other.duplicates)


class Writer:
    """Safe to share between threads; their writes take turns."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.lock = threading.RLock()
        self._rules = stored_rules.decode(store.setting(stored_rules.RULES))

    def write(self, spans: pl.DataFrame, then: Callable[[Landed], None] | None = None) -> Landed:
        """Store `spans` and correct the traces they join. `then` runs in the same transaction."""
        with self.lock, self.store.transaction():
            landed = self._write(spans) if len(spans) else Landed()
            if then:
                then(landed)
        return landed

    def _write(self, spans: pl.DataFrame) -> Landed:
        located = self.store.locate(spans.select(TRACE).unique())
        stored = self.store.spans_of(located).cast(SCHEMA) if len(located) else spans.clear()
        merged = merge.one_of_each(pl.concat([stored, spans]))
        new = len(merged) - len(stored)
        if len(stored):
            unchanged = merge.unchanged_traces(stored, merged)
            merged, located = (t.join(unchanged, on=TRACE, how="anti") for t in (merged, located))
        if len(merged):
            facts = attribute(merged, self._rules)
            self.store.remove(located)
            self.store.add(facts, self.store.new_batch())
        return Landed(new, len(spans) - new)

    def use_rules(self, rules: Sequence[Rule], *, force: bool = False) -> None:
        """New spans follow `rules` at once; `rebuild_some` brings the stored ones along."""
        with self.lock:
            if list(rules) == self._rules and not force:
                return
            with self.store.transaction():
                self.store.set_setting(stored_rules.RULES, stored_rules.encode(rules))
                self._set_stale(0, int(self.store.setting("last_batch") or 0))
            self._rules = list(rules)

    def rebuild_some(self) -> float | None:
        """Rebuild the next few stale batches. Return the share done, or None if none was stale."""
        with self.lock:
            after, through = stored_rules.stale_batches(self.store.setting(stored_rules.STALE))
            if after >= through:
                return None
            batches = self.store.execute(_NEXT_STALE_BATCHES, [after, through])["batch"]
            last = max(batches, default=min(through, after + 10000))
            spans = self.store.spans_in_batches(after + 1, last).cast(SCHEMA)
            with self.store.transaction():
                if len(spans):
                    facts = attribute(spans, self._rules)
                    self.store.remove(self.store.locate(spans.select(TRACE).unique()))
                    self.store.add(facts, last)
                self._set_stale(last, through)
            return float(last / through)

    def _set_stale(self, after: int, through: int) -> None:
        self.store.set_setting(stored_rules.STALE, f"{after} {through}")

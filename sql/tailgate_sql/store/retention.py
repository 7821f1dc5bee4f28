"""Removes whole traces that are too old, or the oldest when the store is too large.

Spans go first. Their trace keeps its facts and its row in `_traces`, by which a late span is
known to belong to it. Rollups go last.
"""

import logging
import time
from collections import Counter
from dataclasses import dataclass

import polars as pl

from tailgate_budgets.model import Retention
from tailgate_sql.schema.rollups import TIERS
from tailgate_sql.store import names, rollups, values
from tailgate_sql.store.writing import Store
from tailgate_sql.text import literals

SPARED_S = 60  # size spares what may still be waiting for the rest of its trace
_MOST_FOR_EXPIRED = 0.1  # of a full store, for the rollups of requests that are gone
_CLEAN_UP_EVERY_S = 3600
_REPORT_EVERY_S = 3600
_WAIT_FOR_READERS_S = 5

_OLDEST = """
    FROM (FROM _batches WHERE {} ORDER BY batch LIMIT 5000)
    QUALIFY sum(spans) OVER (ORDER BY batch) - spans < {}
"""
# A trace that is dated ahead postpones its batch, but must not keep its neighbours' facts.
_WITH_OLD_FACTS = """
    SELECT DISTINCT batch FROM _requests
    ANTI JOIN (FROM _spans WHERE batch IN ({0})) USING (trace_hi, trace_lo)
    WHERE batch IN ({0}) GROUP BY batch, trace_hi, trace_lo HAVING max(started_at) < {1}
"""
_DELETE_UNUSED = (
    "DELETE FROM _resources WHERE resource_id NOT IN (SELECT resource_id FROM _spans "
    "UNION SELECT resource_id FROM _requests WHERE resource_id IS NOT NULL "
    "UNION SELECT resource_id FROM _request_changes WHERE resource_id IS NOT NULL "
    "UNION SELECT _resource_id FROM _series WHERE _resource_id IS NOT NULL)",
    # The highest id stays, so that none is given out twice.
    "DELETE FROM _steps WHERE step_id < (SELECT max(step_id) FROM _steps) "
    "AND step_id NOT IN (SELECT DISTINCT unnest(step_ids) FROM _requests) "
    f"AND step_id NOT IN ({rollups.STEP_IDS})",
    "DELETE FROM _trace_index WHERE batch NOT IN (SELECT batch FROM _batches)",
)

log = logging.getLogger("tailgate")


@dataclass(frozen=True)
class _Tier:
    name: str
    table: str  # whose rows are counted, and tell a trace's time
    others: tuple[str, ...]
    holds: str  # the batches that it can be removed from
    spans_per_step: int


_SPANS = _Tier("spans", "_spans", ("_phases",), "has_spans", 1_000_000)
_FACTS = _Tier("requests", "_requests", ("_traces", *TIERS), "NOT has_spans", 200_000)


class Pruner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cleaned_at = -float("inf")
        self._needs_cleanup = False
        self._unreported: Counter[str] = Counter()
        self._quiet_until: dict[str, float] = {}

    def remove_some(self, limits: Retention, now: float | None = None) -> bool:
        """Do a bounded piece of work, and say whether there may be more."""
        now = now or time.time()
        if (
            self._by_age(_SPANS, now - limits.spans_ms / 1000)
            or self._by_age(_FACTS, now - limits.facts_ms / 1000)
            or self._by_size(limits.max_bytes, now)
        ):
            return True
        self._needs_cleanup |= rollups.remove_expired(self._store, now - limits.rollups_ms / 1000)
        if self._needs_cleanup and now - self._cleaned_at >= _CLEAN_UP_EVERY_S:
            with self._store.transaction():
                for statement in _DELETE_UNUSED:
                    self._store.execute(statement)
                values.remove_unused(self._store)
                names.remove_unused(self._store)
            self._needs_cleanup, self._cleaned_at = False, now
            with self._store.client.alone(_WAIT_FOR_READERS_S, interrupt=False) as is_alone:
                if is_alone:
                    self._store.execute("CHECKPOINT")
        return False

    def _by_age(self, tier: _Tier, cutoff: float) -> bool:
        run, then = self._store.execute, f"to_timestamp({max(cutoff, 0)})"
        old = f"{tier.holds} AND aged_from < {then}"
        if tier is _FACTS:
            postponed = run(f"FROM _batches WHERE arrived_at < {then} AND aged_from >= {then}")
            if len(postponed):
                old += (
                    f" OR batch IN ({_WITH_OLD_FACTS.format(literals(postponed['batch']), then)})"
                )
        batches = run(_OLDEST.format(old, tier.spans_per_step))
        if len(batches):
            self._remove(tier, batches, "age", cutoff)
        return len(batches) > 0

    def _by_size(self, max_bytes: float, now: float) -> bool:
        if self._used_bytes() <= max_bytes or self._store.copying.locked():
            return False
        if rollups.remove_oldest_expired(self._store, max_bytes * _MOST_FOR_EXPIRED):
            self._store.execute("CHECKPOINT")
            return True
        if not (choice := self._first_to_remove(now)):
            return False
        with self._store.client.alone(_WAIT_FOR_READERS_S):  # a reader keeps removed rows alive
            self._store.execute("CHECKPOINT")
            if self._used_bytes() > max_bytes:
                self._remove(*choice, "size")
                with self._store.transaction():
                    values.remove_unused(self._store)
                self._store.execute("CHECKPOINT")
        return True

    def _used_bytes(self) -> int:
        return int(
            self._store.execute("SELECT used_blocks * block_size FROM pragma_database_size()")[0, 0]
        )

    def _first_to_remove(self, now: float) -> tuple[_Tier, pl.DataFrame] | None:
        spans, requests = self._store.execute(
            "SELECT (SELECT count(*) FROM _spans), (SELECT count(*) FROM _requests)"
        ).row(0)
        step = max(spans, requests) // 10 + 1
        settled = f"arrived_at < to_timestamp({now - SPARED_S})"
        # Facts outlast spans, but may not crowd them out altogether.
        for tier in (_SPANS, _FACTS) if spans > requests else (_FACTS, _SPANS):
            for origin in ("NOT imported", "imported"):
                chosen = f"{tier.holds} AND {origin} AND {settled}"
                oldest = _OLDEST.format(chosen, min(step, tier.spans_per_step))
                if len(batches := self._store.execute(oldest)):
                    return tier, batches
        return None

    def _remove(
        self, tier: _Tier, batches: pl.DataFrame, why: str, cutoff: float | None = None
    ) -> None:
        run, numbers = self._store.execute, batches["batch"]
        span = f"batch BETWEEN {numbers[0]} AND {numbers[-1]}"
        chosen = f"{span} AND batch IN ({literals(numbers)})"
        is_later = "false" if cutoff is None else f"started_at >= to_timestamp({cutoff})"
        count = f"SELECT count(*) FROM {tier.table} WHERE {chosen}"
        later = " UNION ALL ".join(
            f"SELECT batch, trace_hi, trace_lo, started_at FROM {table} "
            f"WHERE {chosen} AND {is_later}"
            for table in {tier.table, _SPANS.table}
        )
        with self._store.transaction():
            spared = run(
                "SELECT batch, trace_hi, trace_lo, max(started_at) AS latest "
                f"FROM ({later}) GROUP BY ALL"
            )
            before = run(count).item()
            going = (
                f"{chosen} AND NOT EXISTS (FROM incoming AS i "
                "WHERE i.trace_hi = old.trace_hi AND i.trace_lo = old.trace_lo)"
            )
            if tier is _FACTS:
                rollups.expire(self._store, going, spared)
            for table in (tier.table, *tier.others):
                run(f"DELETE FROM {table} AS old WHERE {going}", incoming=spared)
            removed = before - run(count).item()
            self._update_batches(tier, chosen, spared)
            self._store.count({f"removed: {tier.name} by {why}": removed})
        self._needs_cleanup = True
        if removed:
            self._report(f"{tier.name} by {why}", removed, bool(batches["imported"].any()))

    def _report(self, what: str, removed: int, has_imports: bool) -> None:
        """A full store loses a little all the time, so that is summed up now and then."""
        self._unreported[what] += removed
        if has_imports or time.monotonic() >= self._quiet_until.get(what, 0):
            self._quiet_until[what] = time.monotonic() + _REPORT_EVERY_S
            log.warning(
                "Retention removed %s %s%s; [retention] in the budgets file sets the limits",
                f"{self._unreported.pop(what):,}",
                what,
                ", imported ones among them" if has_imports else "",
            )

    def _update_batches(self, tier: _Tier, chosen: str, spared: pl.DataFrame) -> None:
        emptied = f"{chosen} AND batch NOT IN (SELECT batch FROM incoming)"
        change = (
            "UPDATE _batches SET has_spans = false" if tier is _SPANS else "DELETE FROM _batches"
        )
        self._store.execute(f"{change} WHERE {emptied}", incoming=spared)
        self._store.execute(
            "UPDATE _batches SET aged_from = due FROM "
            "(SELECT batch AS number, min(latest) AS due FROM incoming GROUP BY batch) "
            "WHERE batch = number",
            incoming=spared,
        )

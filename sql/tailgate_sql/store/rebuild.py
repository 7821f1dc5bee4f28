"""Brings stored facts in step with changed rules, a few batches at a time.

Also derives facts again for traces that had no request, once their missing spans are overdue.
"""

from collections.abc import Callable, Sequence

import polars as pl

from tailgate_budgets import Rule
from tailgate_sql.schema import rules as stored_rules
from tailgate_sql.store import names, trace_index
from tailgate_sql.store.facts import Facts
from tailgate_sql.store.writing import Store

WAIT_FOR_PARENT_S = 120

# Takes spans, and whether their traces are complete.
Attribute = Callable[[pl.DataFrame, bool], Facts]

_SPANS_PER_STEP = 50_000
_BYTES_PER_STEP = 32 * 2**20
_BATCHES_PER_STEP = 10_000
_NEXT_STALE_BATCHES = f"""
    WITH sizes AS (
        SELECT batch, count(*) AS size FROM _spans WHERE batch > $1 AND batch <= $2 GROUP BY batch
    )
    SELECT batch, imported FROM sizes JOIN _batches USING (batch)
    WINDOW by_age AS (ORDER BY batch)
    QUALIFY sum(size) OVER by_age - size < {_SPANS_PER_STEP}
        AND arrived_at < first(arrived_at) OVER by_age + INTERVAL 1 HOUR
        AND min(imported) OVER by_age = max(imported) OVER by_age
"""
_LENGTHS = """
    SELECT sum(strlen(attributes) + coalesce(strlen(events), 0))::BIGINT FROM _spans
    WHERE batch BETWEEN ? AND ? GROUP BY batch ORDER BY batch
"""
_LAST_OVERDUE = """
    SELECT max(batch) FROM (FROM _batches WHERE batch > $1 ORDER BY batch LIMIT 20)
    WHERE arrived_at <= now() - to_seconds($2)
"""
_WITHOUT_REQUEST = """
    SELECT batch, trace_hi, trace_lo FROM (
        FROM _spans WHERE batch > $1 AND batch <= $2 AND request_id IS NULL AND _is_work(name)
    ) ANTI JOIN (FROM _requests WHERE batch > $1 AND batch <= $2) USING (trace_hi, trace_lo)
    SEMI JOIN (FROM _batches WHERE NOT imported) USING (batch)
    GROUP BY ALL HAVING NOT bool_or(parent_id = 0)
"""


def rules(store: Store) -> list[Rule]:
    return stored_rules.decode(store.setting(stored_rules.RULES))


def begin(store: Store, rules: Sequence[Rule]) -> None:
    """Save `rules`, and mark every stored batch as stale."""
    with store.transaction():
        store.set_setting(stored_rules.RULES, stored_rules.encode(rules))
        store.set_setting(stored_rules.STALE, f"0 {store.last_batch()}")
        trace_index.restart(store)
        names.restart(store)


def is_under_way(store: Store) -> bool:
    after, through = stored_rules.stale_batches(store.setting(stored_rules.STALE))
    return after < through


def step(store: Store, attribute: Attribute) -> float | None:
    """Rebuild the next few stale batches. Return the share done, or None if none was stale."""
    after, through = stored_rules.stale_batches(store.setting(stored_rules.STALE))
    if after >= through:
        return None
    complete = _last_complete(store)
    at_most = min(complete if after < complete else through, through, after + _BATCHES_PER_STEP)
    batches = store.execute(_NEXT_STALE_BATCHES, [after, at_most])
    batches = batches.sort("batch")
    batches = batches.head(_fitting(store, batches["batch"]))
    last = max(batches["batch"], default=at_most)
    spans = store.spans_in_batches(after + 1, last)
    with store.transaction():
        if len(spans):
            facts = attribute(spans, batches["imported"].all() or last <= complete)
            store.remove(store.locate(spans, range(after + 1, last + 1)))
            store.add(facts, last)
        store.set_setting(stored_rules.STALE, f"{last} {through}")
    return float(last / through)


def _fitting(store: Store, batches: pl.Series) -> int:
    """How many of them fit in memory. Format 1 has its large values in the rows."""
    fitting, size = 0, 0
    while fitting < len(batches):
        more = batches[fitting : 4 * fitting + 1]
        for (length,) in store.execute(_LENGTHS, [more[0], more[-1]]).rows():
            if (size := size + length) > _BYTES_PER_STEP and fitting:
                return fitting
            fitting += 1
    return fitting


def stop_waiting(store: Store, attribute: Attribute, wait_s: float = WAIT_FOR_PARENT_S) -> bool:
    """Take the next few batches that are `wait_s` old as complete. Say if there were any."""
    after = _last_complete(store)
    if (last := store.execute(_LAST_OVERDUE, [after, wait_s]).item()) is None:
        return False
    orphans = store.execute(_WITHOUT_REQUEST, [after, last])
    with store.transaction():
        for (batch,), located in orphans.group_by("batch"):
            facts = attribute(store.spans_of(located), True)
            store.remove(located)
            store.add(facts, batch)
        store.set_setting(stored_rules.COMPLETE, str(last))
    return True


def _last_complete(store: Store) -> int:
    return int(store.setting(stored_rules.COMPLETE) or 0)

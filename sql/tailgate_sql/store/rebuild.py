"""Brings stored facts in step with changed rules, a few batches at a time."""

from collections.abc import Callable, Sequence

import polars as pl

from tailgate_budgets import Rule
from tailgate_sql.schema import rules as stored_rules
from tailgate_sql.store.facts import Facts
from tailgate_sql.store.writing import Store

_SPANS_PER_STEP = 50_000
_BATCHES_PER_STEP = 10_000
_NEXT_STALE_BATCHES = f"""
    WITH sizes AS (
        SELECT batch, count(*) AS size FROM _spans WHERE batch > $1 AND batch <= $2 GROUP BY batch
    )
    SELECT batch FROM sizes JOIN _batches USING (batch)
    WINDOW by_age AS (ORDER BY batch)
    QUALIFY sum(size) OVER by_age - size < {_SPANS_PER_STEP}
        AND arrived_at < first(arrived_at) OVER by_age + INTERVAL 1 HOUR
        AND min(imported) OVER by_age = max(imported) OVER by_age
"""


def rules(store: Store) -> list[Rule]:
    return stored_rules.decode(store.setting(stored_rules.RULES))


def begin(store: Store, rules: Sequence[Rule]) -> None:
    """Save `rules`, and mark every stored batch as stale."""
    with store.transaction():
        store.set_setting(stored_rules.RULES, stored_rules.encode(rules))
        store.set_setting(stored_rules.STALE, f"0 {store.last_batch()}")


def step(store: Store, attribute: Callable[[pl.DataFrame], Facts]) -> float | None:
    """Rebuild the next few stale batches. Return the share done, or None if none was stale."""
    after, through = stored_rules.stale_batches(store.setting(stored_rules.STALE))
    if after >= through:
        return None
    at_most = min(through, after + _BATCHES_PER_STEP)
    last = max(store.execute(_NEXT_STALE_BATCHES, [after, at_most])["batch"], default=at_most)
    spans = store.spans_in_batches(after + 1, last)
    with store.transaction():
        if len(spans):
            facts = attribute(spans)
            store.remove(store.locate(spans))
            store.add(facts, last)
        store.set_setting(stored_rules.STALE, f"{last} {through}")
    return float(last / through)

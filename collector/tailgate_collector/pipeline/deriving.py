"""Attributes spans whose large values are apart, within the store's limit on names."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tailgate_budgets import Budgets, Rule
from tailgate_budgets.patterns import is_pattern, stands_for
from tailgate_collector.attribution import attribute
from tailgate_collector.attribution.steps import LLM, OTHER, STANDARD_STEPS
from tailgate_collector.conventions import KEYS_READ
from tailgate_collector.pipeline import merge
from tailgate_collector.span_table import SCHEMA, TRACE
from tailgate_sql.schema import large_values
from tailgate_sql.schema.pooling import POOLS, Kind
from tailgate_sql.store import Facts, Store, names

_SPAN = [*TRACE, "span_id"]
# OpenLLMetry's arguments of a tool are only the beginning of this value.
_TOOL_INPUT = pl.all_horizontal(
    pl.col("attributes").str.contains(pattern)
    for pattern in (
        f'"traceloop.entity.input":{large_values.PLACEHOLDER}',
        r'"(traceloop.span.kind|gen_ai.operation.name)":"(execute_)?tool"',
    )
)


def needing_values(spans: pl.DataFrame, rules: Sequence[Rule]) -> pl.Series:
    """Which spans have a large value that attribution looks into."""
    if not (has_any := large_values.have_placeholders(spans)).any():
        return has_any
    ruled = (re.escape(key) for rule in rules for key, _ in rule.attributes)
    is_read = f'"({"|".join((*KEYS_READ, *ruled))})":{large_values.PLACEHOLDER}'
    has_one = pl.any_horizontal(pl.col(large_values.COLUMNS).str.contains(is_read))
    return spans.select((has_one | _TOOL_INPUT).fill_null(False)).to_series()


def derive(
    store: Store,
    spans: pl.DataFrame,
    rules: Sequence[Rule],
    budgets: Budgets,
    complete: bool,
    facts: Facts | None = None,
) -> Facts:
    """`facts` are those of `spans` as they are, if they were attributed beforehand."""
    read = spans = spans.cast(SCHEMA)
    if facts is None:
        if (needing := needing_values(spans, rules)).any():
            whole = store.with_values(spans.filter(needing))
            read = pl.concat([spans.filter(~needing), whole])
        facts = attribute(read, rules, complete=complete)
    if any((pooled := _pooled(store, facts, budgets)).values()):
        facts = attribute(merge.one_of_each(read), rules, complete=complete, renamed=pooled)
    if read is spans:
        return facts
    lean = spans.filter(needing).select(*_SPAN, *large_values.COLUMNS)
    return replace(
        facts,
        spans=facts.spans.update(lean, _SPAN),
        requests=facts.requests.update(lean.drop("events"), _SPAN),
    )


def _pooled(store: Store, facts: Facts, budgets: Budgets) -> dict[Kind, dict[str, str]]:
    """A name with a budget is spared, as is one of the usual steps."""
    declared = facts.declared_budgets.filter(pl.col("budget") != "")
    actions = {*budgets.actions, *declared["action"]}
    steps = {
        *STANDARD_STEPS,
        OTHER,
        LLM,
        *declared["step"],
        *(b.step or "" for b in budgets.lines()),
    }
    patterns = sorted(filter(is_pattern, budgets.actions), key=lambda p: -len(p.replace("*", "")))
    return {
        "action": {
            name: _pool_of(name, patterns)
            for name in names.beyond_limit(store, "action", facts.requests["action"], actions)
        },
        "step": dict.fromkeys(
            names.beyond_limit(store, "step", facts.steps["step"], steps), POOLS["step"]
        ),
    }


def _pool_of(action: str, patterns: Sequence[str]) -> str:
    """A pattern's budget must still judge it."""
    pools = (each.replace("*", "(others)") for each in patterns if stands_for(each, action))
    return next(pools, POOLS["action"])

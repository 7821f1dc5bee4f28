"""Applies the user's rules to spans, as signals."""

from collections.abc import Sequence
from functools import cache

import polars as pl

from tailgate_budgets import Rule
from tailgate_budgets.patterns import as_regex
from tailgate_collector.conventions import attribute_texts


def with_rules(spans: pl.DataFrame, rules: Sequence[Rule]) -> pl.DataFrame:
    """Of several rules that give a span a step, or an action, the first wins."""

    @cache
    def attribute(key: str) -> pl.Expr:
        return pl.lit(attribute_texts(spans["attributes"], key))

    def matches(rule: Rule) -> pl.Expr:
        tests = [(pl.col("name"), rule.span), (pl.col("service"), rule.service or "*")]
        tests += ((attribute(key), pattern) for key, pattern in rule.attributes)
        found = (text.str.contains(f"(?s)^{as_regex(pattern)}$") for text, pattern in tests)
        return pl.all_horizontal(found).fill_null(False)

    def first(effect: str, value: str, dtype: type[pl.DataType]) -> pl.Expr:
        having = (rule for rule in rules if getattr(rule, effect))
        values = (pl.when(matches(rule)).then(pl.lit(getattr(rule, value))) for rule in having)
        return pl.coalesce(*values, pl.lit(None, dtype))

    return spans.with_columns(
        ruled_step=first("step", "step", pl.String),
        action=first("action", "action", pl.String).fill_null(pl.col("action")),
        marked_action=pl.col("action").is_not_null(),
        from_enqueue=first("action", "from_enqueue", pl.Boolean).fill_null(False),
        paused=pl.coalesce(first("pause", "pause", pl.Boolean), "paused", False),
        ignored=first("ignore", "ignore", pl.Boolean).fill_null(False),
    )

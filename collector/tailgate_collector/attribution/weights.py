"""How many requests each one stands for: by its trace state, or by a stated sampling policy."""

from collections.abc import Sequence

import polars as pl

from tailgate_budgets.model import Rule, TailSampling, policy_for
from tailgate_collector.attribution.outcomes import STATUS
from tailgate_collector.span_table import TRACE

_SAMPLING_RANGE = 2**56
_SAME_WEIGHT = 0.01  # a threshold has few digits, so its weight is not exact


def carried_weight() -> pl.Expr:
    digits = pl.col("trace_state").str.extract(r"(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})\b")
    threshold = digits.str.pad_end(14, "0").str.to_integer(base=16)
    return (float(_SAMPLING_RANGE) / (_SAMPLING_RANGE - threshold)).fill_null(1.0)


def with_policy_weights(
    requests: pl.DataFrame, nodes: pl.DataFrame, rules: Sequence[Rule]
) -> pl.DataFrame:
    """A sampler keeps or drops whole traces, so a trace's longest request speaks for all in it."""
    if not any(rule.sampling for rule in rules):
        return requests
    policies: dict[TailSampling, list[str]] = {}
    for action in requests["action"].unique():
        if policy := policy_for(rules, action):
            policies.setdefault(policy, []).append(action)
    traces = nodes.group_by(TRACE).agg(
        has_error=(STATUS == "error").any(), unsampled=pl.col("unsampled").any()
    )
    weights = (
        pl.when(pl.col("action").is_in(actions), _was_thinned(policy)).then(
            pl.col("weight") / policy.rest
        )
        for policy, actions in policies.items()
    )
    return (
        requests.join(traces, TRACE, "left", maintain_order="left")
        .with_columns(weight=pl.coalesce(*weights, "weight"))
        .drop("has_error", "unsampled")
    )


def _was_thinned(policy: TailSampling) -> pl.Expr:
    tests = [
        pl.col("duration_ns").max().over(TRACE) <= policy.over_ms * 1e6,
        # Any other weight is taken to allow for this cut already.
        (pl.col("weight") * policy.head - 1).abs() < _SAME_WEIGHT,
        pl.col("load_run").is_null() & ~pl.col("unsampled"),
    ]
    if policy.errors:
        tests.append(~pl.col("has_error"))
    if policy.since_s is not None:
        tests.append(pl.col("start_ns") / 1e9 >= policy.since_s)
    if policy.environment:
        tests.append(pl.col("environment") == policy.environment)
    return pl.all_horizontal(tests)

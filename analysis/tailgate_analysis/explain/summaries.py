"""The percentiles of each action, and of each of its steps."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from tailgate_analysis.selection import Traffic, load_sample
from tailgate_analysis.stats import HEADLINE_PERCENTILES, Distribution

_MOST_STEPS_OF_MANY_REQUESTS = 40
_ALL_TIME = timedelta(days=100_000)
_PERCENTILE_COLUMNS = {f"p{percent:g}_ms": pl.Float64 for percent in HEADLINE_PERCENTILES}
_ACTIONS_SCHEMA = pl.Schema(
    {"action": pl.String, "requests": pl.Int64}
    | _PERCENTILE_COLUMNS
    | dict.fromkeys(("error_rate", "cancelled_rate", "cold_rate", "abandon_rate"), pl.Float64)
    | {"rejected_rate": pl.Float64}
)
_STEPS_SCHEMA = pl.Schema(
    {"step": pl.String, "requests": pl.Int64, "mean_critical_ms": pl.Float64}
    | _PERCENTILE_COLUMNS
    | {"estimate": pl.Boolean, "sampled": pl.Boolean}
)


def action_summary(traffic: Traffic, actions: Sequence[str] | None = None) -> pl.DataFrame:
    """Each action's percentiles, and its shares of failed, cancelled and cold requests."""
    rows = []
    for action in traffic.action_names if actions is None else actions:
        if not len(sample := traffic.measured(action)):
            continue
        durations = Distribution(sample.duration, sample.weights)
        shares = (sample.failed, sample.cancelled, sample.cold)
        patience = traffic.options(action).abandon_after_ms
        rows.append(
            (
                action,
                sample.count(),
                *(durations.quantile(percent / 100) for percent in HEADLINE_PERCENTILES),
                *(float(np.average(flags, weights=sample.weights)) for flags in shares),
                patience and durations.share_above(patience),
                float(np.average(sample.rejected, weights=sample.weights)),
            )
        )
    return pl.DataFrame(rows, _ACTIONS_SCHEMA, orient="row")


def step_summary(traffic: Traffic, action: str) -> pl.DataFrame:
    """Each step's wall-time percentiles, over the requests in which it ran.

    Of many requests, the means come from a sample, and so do the smallest steps' `sampled` rows.
    """
    sample = detail = traffic.detail(action)
    means = sample.step_means() if len(sample) else {}
    larger = sorted(means, key=lambda step: -means[step])[:_MOST_STEPS_OF_MANY_REQUESTS]
    budgeted = [line.step for line in traffic.budgets.of(action) if line.step]
    measures = [(step, "duration") for step in dict.fromkeys([*larger, *budgeted])]
    rollups = {}
    if traffic.is_rolled_up(action):
        rollups = traffic.rollups(action, measures, _ALL_TIME)
    elif detail.filter != traffic.sampled(action):
        sample = load_sample(
            traffic.reader, traffic.sampled(action), measures=measures, count=traffic.count(action)
        )
    unseen = [step for step in budgeted if step not in means and (rollups or sample is not detail)]
    rows = []
    for step, mean in (means | dict.fromkeys(unseen)).items():
        having = sample if (step, "duration") in sample.measures else detail
        having = rollups.get((step, "duration"), having)
        walls = having.distribution(having.step(step, "wall"))
        if not walls.count and mean is None:
            continue
        percentiles = (walls.quantile(percent / 100) for percent in HEADLINE_PERCENTILES)
        is_estimate = step == "prefill" and sample.prefill_is_estimate
        count = traffic.in_all(action, walls.count, having)
        rows.append((step, count, mean, *percentiles, is_estimate, having.filter.is_sample))
    return pl.DataFrame(rows, _STEPS_SCHEMA, orient="row")

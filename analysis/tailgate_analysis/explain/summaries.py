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
    | {"estimate": pl.Boolean}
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


def step_summary(traffic: Traffic, action: str, exact: bool = True) -> pl.DataFrame:
    """Each step's wall-time percentiles, over the requests in which it ran.

    Unless `exact`, those of a step without a budget come from `detail`, which is far quicker.
    """
    sample = detail = traffic.detail(action)
    means = sample.step_means() if len(sample) else {}
    larger = sorted(means, key=lambda step: -means[step])[:_MOST_STEPS_OF_MANY_REQUESTS]
    rollups, unseen = {}, []
    if traffic.is_rolled_up(action):
        budgeted = dict.fromkeys(line.step for line in traffic.budgets.of(action))
        unseen = [step for step in budgeted if step and step not in means]
        larger += [step for step in budgeted if step and step not in larger]
        rollups = traffic.rollups(action, [(step, "duration") for step in larger], _ALL_TIME)
    elif not exact:
        sample = traffic.sample(action)
    elif detail.filter != traffic.sampled(action):
        means = {step: mean for step, mean in means.items() if step in larger}
        measures = [(step, "duration") for step in means]
        sample = load_sample(
            traffic.reader, traffic.sampled(action), measures=measures, count=traffic.count(action)
        )
    rows = []
    for step, mean in (means | dict.fromkeys(unseen)).items():
        having = sample if (step, "duration") in sample.measures else detail
        having = rollups.get((step, "duration"), having)
        walls = having.distribution(having.step(step, "wall"))
        if not walls.count and mean is None:
            continue
        percentiles = (walls.quantile(percent / 100) for percent in HEADLINE_PERCENTILES)
        is_estimate = step == "prefill" and sample.prefill_is_estimate
        rows.append((step, walls.count, mean, *percentiles, is_estimate))
    return pl.DataFrame(rows, _STEPS_SCHEMA, orient="row")

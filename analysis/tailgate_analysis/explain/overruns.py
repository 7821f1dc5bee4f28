"""Shares out among the steps the time by which an action exceeds its budget."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from tailgate_analysis.selection import STEP_VALUE, Traffic
from tailgate_analysis.verdicts import Status, statuses_of

_FEWEST_WITHIN = 5


@dataclass(frozen=True)
class Overrun:
    status: Status  # of the budget that is exceeded
    ms: float
    steps: dict[str, float]  # largest first; they sum to `ms`


def overrun(traffic: Traffic, action: str, metric: str, breakdown: pl.DataFrame) -> Overrun | None:
    """Of the first budget on `metric` that is exceeded; `breakdown` must hold its percentile."""
    exceeded = [
        status
        for status in statuses_of(traffic, action)
        if (status.budget.step, status.budget.segment) == (None, None)
        and status.budget.metric == metric
        and (status.observed or 0) > status.budget.target
    ]
    if not exceeded:
        return None
    status = min(exceeded, key=lambda each: each.verdict != "breach")
    rank, target = status.budget.percentile or 0, status.budget.target
    times = dict(breakdown.filter(percentile=rank).select("step", "critical_ms").rows())
    if not times:
        return None
    nearest_last = sorted(
        traffic.budgets.of(action), key=lambda line: -abs((line.percentile or 0) - rank)
    )
    ceilings = {
        line.step: line.target for line in nearest_last if line.step and line.metric == "duration"
    }
    sample = traffic.detail(action)
    within = sample[(sample.metric(metric) <= target) & sample.succeeded]
    usual = within.step_means(STEP_VALUE[metric]) if len(within) >= _FEWEST_WITHIN else {}
    ms = (status.observed or 0) - target
    return Overrun(status, ms, share_out(ms, times, ceilings, usual))


def share_out(
    ms: float, times: Mapping[str, float], ceilings: Mapping[str, float], usual: Mapping[str, float]
) -> dict[str, float]:
    """First to the steps beyond their own ceilings, then to those beyond their usual time."""
    beyond = {step: max(time - ceilings.get(step, time), 0) for step, time in times.items()}
    charged = _at_most(ms, beyond)
    longer = {
        step: max(time - charged[step] - usual.get(step, 0), 0) for step, time in times.items()
    }
    rest = _at_most(max(ms - sum(beyond.values()), 0), longer)
    shares = sorted(((step, charged[step] + rest[step]) for step in times), key=lambda s: -s[1])
    return {step: share for step, share in shares if share > 0}


def _at_most(total: float, parts: Mapping[str, float]) -> dict[str, float]:
    scale = min(total / (sum(parts.values()) or 1), 1)
    return {step: part * scale for step, part in parts.items()}

"""Groups of an action's requests side by side, each judged as if it were the whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tailgate_analysis.selection import Attributes, Sample, Traffic, quantities
from tailgate_analysis.stats import Flags, percentile_estimate
from tailgate_analysis.verdicts import Verdict, judge
from tailgate_budgets import Budget
from tailgate_budgets.model import MAX

MOST_GROUPS = 20

_MOST_SINGLE_NUMBERS = 6

GroupRows = tuple[str, str, Flags]  # a label, a condition for `--where`, and the rows of a sample


@dataclass(frozen=True)
class Group:
    label: str
    where: str
    requests: int
    share: float
    error_rate: float
    median_ms: float
    observed: float  # the percentile that is judged
    low: float | None
    high: float | None
    verdict: Verdict | None  # None without a budget


@dataclass(frozen=True)
class Groups:
    metric: str
    percentile: float
    target: float | None
    groups: list[Group]
    requests: int  # looked at
    query: str
    left_out: int = 0  # rarer values

    @property
    def extremes(self) -> tuple[Group, Group] | None:
        """The slowest and the fastest of two whose intervals do not overlap."""
        apart = [
            (slow, fast)
            for slow in self.groups
            for fast in self.groups
            if slow.low is not None and fast.high is not None and slow.low > fast.high
        ]
        return max(apart, key=lambda pair: pair[0].observed - pair[1].observed, default=None)


def side_by_side(
    traffic: Traffic,
    action: str,
    sample: Sample,
    members: Iterable[GroupRows],
    metric: str = "duration",
    left_out: int = 0,
) -> Groups:
    """At the action's main percentile of `metric`, or at its maximum if only that has a budget."""
    percent = traffic.budgets.main_percentile(action, metric)
    budget = traffic.budgets.line_at(action, metric, percent)
    if not budget and (budget := traffic.budgets.line_at(action, metric, MAX)):
        percent = MAX
    known = ~np.isnan(sample.metric(metric))
    total = sample.weight[known].sum()
    groups = [
        _group(label, where, sample[rows], total, metric, percent, budget)
        for label, where, has in members
        if len(rows := np.flatnonzero(has & known))
    ]
    groups = [replace(g, requests=traffic.in_all(action, g.requests, sample)) for g in groups]
    labelled = ((group.label, group.where) for group in groups)
    query = traffic.chart_queries(action).groups(metric, percent, labelled)
    target = budget.target if budget else None
    return Groups(metric, percent, target, groups, sample.count(), query, left_out)


def split(
    traffic: Traffic, action: str, attributes: Attributes, key: str, metric: str = "duration"
) -> Groups:
    """By a key's commonest values, or by quarters of a quantity."""
    pairs, where = attributes.pairs.filter(key=key), attributes.conditions(key)
    numbers, left_out = quantities(key, pairs["value"]), 0
    if numbers is not None and numbers.n_unique() > _MOST_SINGLE_NUMBERS:
        members = list(_quarters(attributes, key, pairs["row"], numbers))
    else:
        rows = pairs.group_by("value").agg(pl.col("row").unique())
        common = rows.sort(pl.col("row").list.len(), "value", descending=[True, False])
        left_out = max(len(common) - MOST_GROUPS, 0)
        members = [
            (value or "(empty)", where.equal(value), attributes.marked(having))
            for value, having in zip(*common.head(MOST_GROUPS), strict=True)
        ]
    if len(pairs):
        members.append(("(not set)", where.missing(), ~attributes.marked(pairs["row"])))
    return side_by_side(traffic, action, attributes.sample, members, metric, left_out)


def _quarters(
    attributes: Attributes, key: str, rows: pl.Series, numbers: pl.Series
) -> Iterator[GroupRows]:
    values = numbers.to_numpy()
    cuts = np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="higher"))
    cuts = cuts[cuts > values.min()] if cuts[-1] > values.min() else np.unique(values)[1:2]
    edges = [None, *(float(f"{cut:.12g}") for cut in cuts), None]
    quarter = np.searchsorted(np.array(edges[1:-1]), values, "right")
    for place in range(len(cuts) + 1):
        inside = quarter == place
        if inside.any():
            ends = dict.fromkeys(
                f"{end:,.7g}" for end in (values[inside].min(), values[inside].max())
            )
            where = attributes.conditions(key).between(edges[place], edges[place + 1])
            yield " to ".join(ends), where, attributes.marked(rows.filter(inside))


def _group(
    label: str,
    where: str,
    sample: Sample,
    total_weight: float,
    metric: str,
    percent: float,
    budget: Budget | None,
) -> Group:
    distribution = sample.distribution(sample.metric(metric))
    status = judge(budget, sample) if budget else None
    interval = status or percentile_estimate(distribution, percent)
    return Group(
        label,
        where,
        sample.count(),
        float(sample.weight.sum() / total_weight),
        float(np.average(sample.failed, weights=sample.weights)),
        distribution.quantile(0.5),
        distribution.quantile(percent / 100),
        interval.low,
        interval.high,
        status.verdict if status else None,
    )

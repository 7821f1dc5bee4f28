"""The orders in which a list of actions can be read."""

import polars as pl

from tailgate_analysis.explain.summaries import action_summary
from tailgate_analysis.selection import MOST_EXACT, Traffic
from tailgate_analysis.verdicts import ActionStatus
from tailgate_sql.read import one_of, unless

ACTION_ORDERS = ("worst", "slowest", "requests", "errors", "name")

_MOST_SUMMARISED = 25
_READ_WHOLE = 1000  # requests of an action, which a sample of all might miss


def in_order(traffic: Traffic, ranked: list[ActionStatus], order: str) -> list[ActionStatus]:
    """With `worst`, the actions that have budgets keep their rank, and the slowest follow."""
    if order == "name":
        return sorted(ranked, key=lambda each: each.action.casefold())
    if order == "requests":
        return sorted(ranked, key=lambda each: -traffic.scope.of(each.action).requests)
    judged = [each for each in ranked if each.verdict and order == "worst"]
    rest = [each for each in ranked if not (each.verdict and order == "worst")]
    column = "error_rate" if order == "errors" else "p95_ms"

    def falling(actions: list[ActionStatus], figures: pl.DataFrame) -> list[ActionStatus]:
        values = dict(figures.select("action", column).rows())
        return sorted(actions, key=lambda each: -values.get(each.action, -1))

    if len(rest) > _MOST_SUMMARISED:
        rest = falling(rest, traffic.remember("rough figures", lambda: _roughly(traffic)))
    first, later = rest[:_MOST_SUMMARISED], rest[_MOST_SUMMARISED:]
    return judged + falling(first, action_summary(traffic, [each.action for each in first])) + later


def _roughly(traffic: Traffic) -> pl.DataFrame:
    """Of every action, in two queries."""
    scope = traffic.scope
    totals = scope.counts.group_by("action").agg(pl.col("requests").sum())
    busy = totals.filter(pl.col("requests") > _READ_WHOLE)
    parts = [scope.filter]
    if len(busy):
        is_busy = one_of("action", busy["action"])
        some = scope.filter.where(is_busy).sampled(int(busy["requests"].sum()), MOST_EXACT)
        parts = [some, scope.filter.where(unless(is_busy))]
    rows = pl.concat(traffic.reader.requests(p, "action", "duration_ms", "status") for p in parts)
    return rows.group_by("action").agg(
        p95_ms=pl.quantile("duration_ms", 0.95, "higher"),
        error_rate=(pl.col("status") == "error").mean(),
    )

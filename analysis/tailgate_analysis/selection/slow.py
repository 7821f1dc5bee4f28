"""Which of an action's requests are slow."""

from dataclasses import dataclass

from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.stats import percentile
from tailgate_budgets import Budget
from tailgate_budgets.model import DEFAULT_PERCENTILE


@dataclass(frozen=True)
class Slow:
    """Requests that take longer than the limit."""

    limit_ms: float
    budget: Budget | None  # that the limit comes from; without one, the limit is p95


def slow_limit(traffic: Traffic, action: str) -> Slow | None:
    """The tightest budget on the duration. None without a budget and without requests."""
    # Half of all requests may exceed a median's budget, so that one comes last.
    lines = traffic.budgets.own(action, "duration")
    if budget := min(lines, key=lambda b: ((b.percentile or 0) <= 50, b.target), default=None):
        return Slow(budget.target, budget)
    sample = traffic.measured(action)
    p95 = percentile(sample.duration, DEFAULT_PERCENTILE, sample.weights)
    return None if p95 is None else Slow(p95, None)

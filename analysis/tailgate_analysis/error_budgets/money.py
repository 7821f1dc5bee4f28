"""What time over budget costs by the user's own figures, and how a score goes with latency."""

from dataclasses import dataclass, replace

import numpy as np

from tailgate_analysis.selection import Sample, Traffic, with_measures
from tailgate_analysis.stats import Estimate, Floats, mean_estimate
from tailgate_analysis.text import counted, show_cost, show_value
from tailgate_budgets.model import SCORE_METRIC, LatencyCost

USERS_FIGURES = "This follows from your own `latency_cost`, and is no measurement."

_FEWEST_IN_GROUP = 20
_GROUP_ENDS = (0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True)
class Loss:
    """Over the selected window."""

    total: float
    currency: str | None
    ceiling_ms: float
    requests: float  # over the ceiling
    steps: dict[str, float]  # largest first; they sum to `total`

    @property
    def summary(self) -> str:
        worst = next(iter(self.steps), None)
        most = f", {show_cost(self.steps[worst], self.currency)} of it in {worst}" if worst else ""
        return (
            f"Time over {show_value(self.ceiling_ms)} in {counted(self.requests, 'request')} cost "
            f"{show_cost(self.total, self.currency)} in this window{most}. {USERS_FIGURES}"
        )


def _terms(traffic: Traffic, action: str) -> tuple[LatencyCost, float] | None:
    cost = traffic.options(action).latency_cost
    ceiling = traffic.budgets.ceilings(action).get(traffic.budgets.main_percentile(action))
    return (cost, ceiling) if cost and ceiling else None


def _each(cost: LatencyCost, ceiling_ms: float, sample: Sample) -> Floats:
    """A request can lose no more than it is worth."""
    over = np.maximum(sample.duration - ceiling_ms, 0)
    return cost.value * np.minimum(cost.loss * over / cost.per_ms, 1) * sample.weight


def _scale(traffic: Traffic, action: str, sample: Sample) -> float:
    return traffic.count(action) * sample.filter.share / sample.count()


def cost_of(traffic: Traffic, action: str, sample: Sample) -> float | None:
    """Of all the window's requests, if they were like `sample`. None without `latency_cost`."""
    if not (terms := _terms(traffic, action)) or not len(sample):
        return None
    return float(_each(*terms, sample).sum()) * _scale(traffic, action, sample)


def loss_of(traffic: Traffic, action: str) -> Loss | None:
    """Each step takes the share by which it ran longer in the costly requests than in the rest."""
    if not (terms := _terms(traffic, action)) or not len(whole := traffic.measured(action)):
        return None
    (cost, ceiling), detail = terms, traffic.detail(action)
    total, each = cost_of(traffic, action, whole) or 0, _each(cost, ceiling, detail)
    longer: dict[str, float] = {}
    if each.any():
        # Weighted so that a step's share is its part of each request's own excess.
        over = np.maximum(detail.duration - ceiling, 1e-9)
        slow = replace(detail, weight=each / over)[each > 0].step_means()
        usual = detail[each == 0].step_means() if not each.all() else {}
        longer = {step: ms - usual.get(step, 0) for step, ms in slow.items()}
        longer = {step: ms for step, ms in longer.items() if ms > 1e-6}
    ranked = sorted(longer, key=lambda step: -longer[step])
    steps = {step: total * longer[step] / sum(longer.values()) for step in ranked}
    requests = whole.weight[whole.duration > ceiling].sum() * _scale(traffic, action, whole)
    return Loss(total, cost.currency, ceiling, float(requests), steps)


def score_by_latency(
    traffic: Traffic, action: str, score: str
) -> list[tuple[float, float, Estimate]]:
    """The score's mean from the quickest requests to the slowest, with each group's durations."""
    key = None, SCORE_METRIC + score
    sample = with_measures(traffic.reader, traffic.detail(action), [key])
    sample = sample[~np.isnan(sample.measures[key])]
    if len(sample) < 2 * _FEWEST_IN_GROUP:
        return []
    ends = _GROUP_ENDS if len(sample) >= 10 * _FEWEST_IN_GROUP else (0.5,)
    group = np.searchsorted(np.quantile(sample.duration, ends), sample.duration)
    parts = (sample[group == number] for number in np.unique(group))
    return [
        (part.duration.min(), part.duration.max(), mean_estimate(part.measures[key], part.weights))
        for part in parts
    ]

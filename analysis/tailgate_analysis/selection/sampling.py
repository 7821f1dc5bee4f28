"""Notices where the weights of requests do not match the way in which they were sampled."""

import math
from dataclasses import dataclass

import numpy as np

from tailgate.durations import format_ms
from tailgate_analysis.stats import Floats, find_cut, lacks_cut
from tailgate_budgets.model import Rule, policy_for
from tailgate_budgets.writer import toml_duration
from tailgate_sql.read import Filter, Reader

_USUAL_PERCENTS = (0.1, 0.5, 1, 2, 5, 10, 20, 25, 50)
_EXPLAINED = 3  # weights within this factor of the rise account for it
_NEAR = 1.1


@dataclass(frozen=True)
class SamplingFault:
    what: str
    advice: str


def sampling_fault(
    reader: Reader, chosen: Filter, action: str, rules: list[Rule]
) -> SamplingFault | None:
    """Judged on successful requests, since samplers often keep every failure."""
    rows = reader.requests(chosen.where(status="ok"), "duration", "weight", order_by=["started_at"])
    durations, weights = (rows[name].to_numpy().astype(float) for name in ("duration", "weight"))
    policy = policy_for(rules, action)
    is_applied = policy and _rise_of_weights(durations, weights, policy.over_ms) > 1
    if policy and is_applied and lacks_cut(durations, policy.over_ms, 1 / policy.rest):
        return SamplingFault(
            f"The requests of {action!r} do not look cut at {format_ms(policy.over_ms)}, as "
            "`tail_sampling` says they are",
            "Its weights may make them look faster than they were. Correct it in the budgets "
            "file, or limit it with `since` or `environment`.",
        )
    cut = find_cut(durations)
    if cut is None:
        return None
    weighted = _rise_of_weights(durations, weights, (cut.below + cut.above) / 2)
    if weighted > 1 and weighted * _EXPLAINED > cut.rise:
        return None
    over = _roundest(cut.below, cut.above)
    percent = min(_USUAL_PERCENTS, key=lambda each: abs(math.log(each / 100 * cut.rise)))
    head = f', head = "{100 / weights.min():.4g}%"' if weights.min() > 1 else ""
    return SamplingFault(
        f"The requests of {action!r} look tail-sampled: they are about {cut.rise:.0f} times as "
        f"dense just over {format_ms(over)} as just under it",
        "If so, their percentiles read too slow. Put your sampler's own figures in the budgets "
        f'file, like `tail_sampling = {{ over = {toml_duration(over)}, rest = "{percent:g}%"'
        f"{head} }}`, and run `tailgate rebuild` unless a server is running.",
    )


def _rise_of_weights(durations: Floats, weights: Floats, at: float) -> float:
    below = weights[(durations <= at) & (durations > at / _NEAR**2)]
    above = weights[(durations > at) & (durations < at * _NEAR**2)]
    return float(np.median(below) / np.median(above)) if len(below) and len(above) else 1


def _roundest(below: float, above: float) -> float:
    """A number that a person would have set, in that gap or close beside it."""
    rounded = (float(f"{above:.{digits}g}") for digits in range(1, 5))
    return next(each for each in rounded if below * 0.99 <= each <= above * 1.01)

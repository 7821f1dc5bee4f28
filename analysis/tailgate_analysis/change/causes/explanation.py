"""Adds the steps' shares, their causes and the root cause to a comparison."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from tailgate_analysis.change.causes.factors import Causes, Pace
from tailgate_analysis.change.causes.shares import step_shares
from tailgate_analysis.change.model import Comparison, RootCause, StepChange
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import Flags, Floats, Ints, interleaving

_MOST_REQUESTS = 30_000  # more would change no share by a visible amount
_MOST_EXPLAINED = 20
_NOTABLE = 0.005
_PAUSE = 50  # a gap of this many usual ones is a pause between runs, and no part of the rate


def explained(
    comparison: Comparison,
    sides: Sequence[Sample],
    details: Sequence[Sample],
    only: Collection[str] = (),
) -> Comparison:
    """`sides` have every request; `details` have the steps, of all the requests or of a part.

    `only` are the steps that share the change, where it was estimated from those alone.
    """
    metric = comparison.metric
    if comparison.change_ms is None or any(np.isnan(d.metric(metric)).all() for d in details):
        return comparison
    before, after = (detail.alone(representative_rows(detail, metric)) for detail in details)
    shares = step_shares(before, after, metric, comparison.percentile, comparison.change_ms, only)
    causes = Causes(before, after, (pace_of(sides[0], before), pace_of(sides[1], after)))
    larger = sorted(shares, key=lambda step: -abs(shares[step]))[:_MOST_EXPLAINED]
    steps = [
        causes.explain(step, ms) if step in larger else StepChange(step, ms)
        for step, ms in sorted(shares.items(), key=lambda share: (-share[1], share[0]))
    ]
    return with_steps(comparison, steps)


def with_steps(comparison: Comparison, steps: list[StepChange]) -> Comparison:
    """With these steps and their root cause. A knock-on of a knock-on goes to the first cause."""
    behind = {step.step: step.behind for step in steps}
    steps = [replace(step, behind=behind.get(step.behind or "") or step.behind) for step in steps]
    steps.sort(key=lambda step: (-step.change_ms, step.step))
    return replace(comparison, steps=steps, root_cause=_root_cause(comparison, steps))


def credits(steps: Sequence[StepChange]) -> dict[str, float]:
    """Each step's share, once each knock-on is credited to the step behind it."""
    credit = {step.step: 0.0 for step in steps}
    for step in steps:
        credit[step.behind if step.behind in credit else step.step] += step.change_ms
    return credit


def representative_rows(sample: Sample, metric: str) -> Ints:
    """Evenly spaced rows that have the metric, repeated in proportion to their weights."""
    known = np.flatnonzero(~np.isnan(sample.metric(metric)))
    if sample.weights is None and len(known) <= _MOST_REQUESTS:
        return known
    total = sample.weight[known].cumsum()
    count = min(len(known) * (1 if sample.weights is None else 4), _MOST_REQUESTS)
    chosen: Ints = np.searchsorted(total, (np.arange(count) + 0.5) * total[-1] / count)
    return known[chosen]


def is_pause(gaps: Floats) -> Flags:
    usual = np.quantile(gaps[:: len(gaps) // 10_000 + 1], 0.9) if gaps.size else 0
    return np.greater(gaps, _PAUSE * usual)


def pace_of(sample: Sample, part: Sample) -> Pace:
    started = sample.started_us
    order = interleaving(started[1:])
    gaps, weight = np.diff(started)[order] / 1e6, sample.weight[1:][order]
    is_usual = ~is_pause(gaps)
    gaps, weight = gaps[is_usual], weight[is_usual]
    reach = round(float(part.duration.mean()) * 1000)
    arrivals = np.searchsorted(started, part.started_us + np.array([[-reach], [reach]]))
    return Pace(gaps, weight, (arrivals[1] - arrivals[0]).astype(float), sample)


def _root_cause(comparison: Comparison, steps: list[StepChange]) -> RootCause | None:
    causes, credit = {step.step: step.cause for step in steps}, credits(steps)
    if retries := [step for step in causes if causes[step] == "retries"]:
        # The failed attempts and the pauses after them are one fault.
        credit[max(retries, key=lambda step: credit[step])] = sum(credit[s] for s in retries)
    if comparison.verdict == "regression":
        # A step with no measurable cause is blamed only if it dwarfs all those that have one.
        credit = {step: ms if causes[step] else ms / 5 for step, ms in credit.items()}
    else:  # a step can be surely worse while the whole is still within its noise
        least = _NOTABLE * (comparison.baseline_ms or 0)
        credit = {step: ms for step, ms in credit.items() if causes[step] and ms >= least}
    root = max(credit, key=lambda step: credit[step], default=None)
    if root is None or comparison.verdict == "improvement":
        return None
    return RootCause(root, causes[root] or "slower")

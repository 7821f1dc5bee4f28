"""The change in a percentile between two samples: its interval and its verdict."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tailgate_analysis.change.model import ChangeVerdict, Comparison
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import TAIL, Distribution, Estimate, fewest_for, percentile_estimate
from tailgate_analysis.verdicts import judge, mostly_failed, round_request_count
from tailgate_budgets import Budget

_FEWEST_EFFECTIVE = 8


@dataclass(frozen=True)
class Question:
    """Did this percentile of this action change?"""

    action: str
    metric: str
    percentile: float
    budget: Budget | None
    least_change: float  # the smallest share of the baseline that counts
    tail: float = TAIL


def tail_for(questions: int) -> float:
    """Keeps the chance that any of several comparisons is a false alarm at 5% or less."""
    return min(TAIL, 0.05 / max(questions, 1))


def difference(question: Question, baseline: Sample, candidate: Sample) -> Comparison:
    comparison = _difference(question, baseline, candidate)
    if comparison.verdict != "regression" and comparison.change_ms is not None:
        comparison = _without_credit_for_failures(comparison, question, baseline, candidate)
    return comparison


def with_budget(
    comparison: Comparison, question: Question, baseline: Sample, candidate: Sample
) -> Comparison:
    budget = question.budget
    if budget is None or (comparison.change_ms or 0) <= 0:
        return comparison
    if judge(budget, candidate).verdict != "breach":
        return comparison
    was_broken = judge(budget, baseline).verdict == "breach"
    notes = (
        [*comparison.notes, "The baseline was over budget too."] if was_broken else comparison.notes
    )
    return replace(
        comparison, breaks_budget=comparison.verdict == "regression" or not was_broken, notes=notes
    )


def _difference(question: Question, baseline: Sample, candidate: Sample) -> Comparison:
    sides = [
        Distribution(side.metric(question.metric), side.weights) for side in (baseline, candidate)
    ]
    old, new = _estimates(question, sides)
    fewest = fewest_for(question.percentile / 100, question.tail)
    comparison = Comparison(
        action=question.action,
        metric=question.metric,
        percentile=question.percentile,
        baseline_ms=old.value if old else None,
        candidate_ms=new.value if new else None,
        confidence=1 - 2 * question.tail,
        target_ms=question.budget.target if question.budget else None,
        baseline_requests=len(sides[0]),
        candidate_requests=len(sides[1]),
    )
    fewer = min(map(len, sides))
    if old is None or new is None:
        return replace(comparison, more_requests=fewest)
    change, low, high = new.value - old.value, None, None
    # Each side's interval is lopsided, so the facing halves are combined.
    if new.low is not None and old.high is not None:
        low = change - math.hypot(new.value - new.low, old.high - old.value)
    if new.high is not None and old.low is not None:
        high = change + math.hypot(new.high - new.value, old.value - old.low)
    measured = replace(comparison, change_ms=change, low_ms=low, high_ms=high)
    return settled(measured, question, fewer, fewest)


def settled(
    comparison: Comparison, question: Question, count: int, fewest: int, drift_ms: float = 0
) -> Comparison:
    """Adds the verdict on an interval from `count` requests a side, of which `fewest` bound it.

    A change counts only if its interval is more than `drift_ms` from zero.
    """
    change, low, high = comparison.change_ms or 0, comparison.low_ms, comparison.high_ms
    least = question.least_change * (comparison.baseline_ms or 0)
    if (verdict := _verdict(change, low, high, least, drift_ms)) != "unclear":
        return replace(comparison, verdict=verdict)
    if low is None or high is None:
        return replace(comparison, more_requests=max(fewest - count, math.ceil(count / 10)))
    room = abs(change) - drift_ms if abs(change) >= least else least - abs(change)
    needed = ((high - low) / 2 / max(room, least / 10, 1e-9)) ** 2
    return replace(comparison, more_requests=round_request_count(count * max(needed - 1, 0.1)))


def _estimates(question: Question, sides: list[Distribution]) -> list[Estimate | None]:
    estimate = partial(
        percentile_estimate, percent=question.percentile, tail=question.tail, samples=2
    )
    found = [estimate(side) if len(side) else None for side in sides]
    short, long = sorted((0, 1), key=lambda side: len(sides[side]))
    # A much shorter side may lie within one slow spell, so it borrows the other's correlation.
    if (known := found[long]) and 0 < len(sides[short]) < len(sides[long]) / 2:
        most = len(sides[short]) / _FEWEST_EFFECTIVE
        found[short] = estimate(sides[short], least_inflation=min(known.inflation, most))
    return found


def _verdict(
    change: float, low: float | None, high: float | None, least: float, drift: float
) -> ChangeVerdict:
    if low is not None and low > drift and change >= least:
        return "regression"
    if high is not None and high < -drift and -change >= least:
        return "improvement"
    if low is not None and high is not None and -least <= low and high <= least:
        return "no_change"
    return "unclear"


def _without_credit_for_failures(
    comparison: Comparison, question: Question, baseline: Sample, candidate: Sample
) -> Comparison:
    if baseline.succeeded.all() and candidate.succeeded.all():
        return comparison
    if mostly_failed(candidate, ~np.isnan(candidate.metric(question.metric))):
        note = "Most of the candidate's requests did not succeed, so their speed proves nothing."
        return replace(comparison, verdict="unclear", more_requests=None, notes=[note])
    alone = _difference(question, baseline[baseline.succeeded], candidate[candidate.succeeded])
    if alone.verdict == "regression":
        note = "Failures hide it: these figures are of the successful requests alone."
        return replace(alone, notes=[note])
    if comparison.verdict == "improvement" != alone.verdict:
        note = "Successful requests alone do not show this improvement."
        return replace(
            comparison, verdict="unclear", more_requests=alone.more_requests, notes=[note]
        )
    return comparison

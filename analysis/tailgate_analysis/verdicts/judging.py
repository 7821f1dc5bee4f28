"""Judges one budget on one sample."""

import math
from bisect import bisect
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import (
    TAIL,
    Distribution,
    Estimate,
    Flags,
    Floats,
    Shift,
    Z,
    level_changes,
    mean_estimate,
    part_estimate,
    percentile_estimate,
    rate_estimate,
    share_estimate,
    shifts_in,
)
from tailgate_analysis.text import counted, show_interval, show_value
from tailgate_analysis.verdicts.steadiness import unsteady
from tailgate_budgets import Budget
from tailgate_budgets.model import MAX, NET_DURATION

Verdict = Literal["ok", "breach", "unclear", "no_data"]
Method = Literal["exact", "rollups", "sample"]

WORST_FIRST: tuple[Verdict, ...] = ("breach", "unclear", "no_data", "ok")
FEWEST_FOR_COUNTS = 20
_RECURRING = 0.1
_NOT_IN_ROW = ("budget", "looks_within", "share_over", "basis")
_MOST_WORTH_ASKING = 10_000_000


@dataclass(frozen=True)
class Status:
    """A row of `budget_status`."""

    budget: Budget
    verdict: Verdict = "no_data"
    observed: float | None = None
    low: float | None = None
    high: float | None = None
    requests: int = 0
    more_requests: int | None = None
    estimate: bool = False
    note: str | None = None
    looks_within: bool = False  # the observed value is within budget, and not thanks to failures
    share_over: Estimate | None = None  # of requests over the ceiling, if that leaves it unclear
    basis: Estimate | None = field(default=None, compare=False)  # of the interval
    method: Method = "exact"

    def noting(self, note: str | None) -> "Status":
        return replace(self, note=" ".join(filter(None, (self.note, note))) or None)

    @property
    def interval(self) -> str:
        if self.observed is None:
            return "–"
        return show_interval(self.low, self.high, partial(show_value, unit=self.budget.unit))

    def as_row(self) -> dict[str, Any]:
        own = {k: v for k, v in vars(self).items() if k not in _NOT_IN_ROW}
        return self.budget.as_row() | own


def values_for(budget: Budget, sample: Sample) -> Floats:
    if budget.step is not None:
        return sample.step(budget.step, "calls" if budget.metric == "calls" else "wall")
    if budget.metric == "error_rate":
        return sample.failed.astype(np.float64)
    if budget.metric == NET_DURATION:
        allowance = budget.per_token_ms * np.nan_to_num(sample.output_tokens).astype(np.float64)
        return np.maximum(sample.duration - allowance, 0)
    if (None, budget.metric) in sample.measures:
        return sample.measures[None, budget.metric]
    return sample.metric(budget.metric)


def judge(budget: Budget, sample: Sample) -> Status:
    status = _with_notes(budget, sample)
    if not sample.bins:
        return replace(status, method="sample") if sample.filter.is_sample else status
    if budget.unit == "count" and status.low is not None:
        status = replace(status, low=float(math.ceil(status.low)))
    if status.verdict == "unclear" and budget.percentile and budget.target not in sample.bins.edges:
        status = status.noting("Rollups blur this ceiling by up to 1%; --exact may settle it.")
    return replace(status, method="rollups")


def _with_notes(budget: Budget, sample: Sample) -> Status:
    if budget.step is not None and budget.metric == "per_call":
        sample, values = sample.by_call(budget.step)
    else:
        values = values_for(budget, sample)
    if budget.metric == "model_calls" and not values.any():  # more likely unseen than not made
        return Status(budget)
    ran = ~np.isnan(values)
    status, shifts = _judge(budget, distribution := sample.distribution(values))
    if shifts and budget.percentile and budget.unit == "ms":
        status = status.noting(
            unsteady(distribution, budget.percentile, shifts, sample.started_us[ran])
        )
    if budget.is_floor and 0 < status.requests < sample.count():
        status = status.noting(f"Given for {status.requests:,} of {sample.count():,} requests.")
    if budget.metric == "escalation_rate" and status.observed == 0:
        status = status.noting("No request was marked as escalated.")
    if budget.metric == "tool_calls" and not values.any():
        status = status.noting("No request ran a tool that Tailgate knows to be one.")
    if budget.per_token_ms:
        allowance = show_value(budget.per_token_ms)
        status = status.noting(f"This is each duration less {allowance} for each output token.")
    if budget.step == "prefill" and budget.unit == "ms":
        status = replace(status, estimate=sample.prefill_is_estimate)
    if status.looks_within and budget.percentile and not sample.succeeded.all():
        status = _without_credit_for_failures(status, values, ran, sample)
    if sample.unfinished.any() and not budget.is_floor:
        count = counted(sample.count(sample.unfinished), "request")
        why = f"{count} had not finished, and may be running still or have been killed."
        status = _at_worst(status, values, sample.unfinished, sample).noting(why)
    if budget.metric == "ttft" and sample.first_byte.any():
        count = counted(sample.count(sample.first_byte), "request")
        why = (
            f"For {count} this is only the first byte or chunk, which may hold no text; "
            "call `tailgate.first_token()` when text leaves."
        )
        status = _at_worst(status, values, sample.first_byte, sample).noting(why)
    if status.verdict == "ok" and budget.percentile == MAX and sample.filter.is_sample:
        unsure = replace(status, verdict="unclear", high=None)
        return unsure.noting("This is a sample, which may lack the slowest request.")
    return status


def mostly_failed(sample: Sample, among: Flags | slice = slice(None)) -> bool:
    return bool(np.average(sample.succeeded[among], weights=sample.weight[among]) < 0.5)


def _judge(budget: Budget, distribution: Distribution) -> tuple[Status, list[Shift]]:
    if not len(distribution):
        return Status(budget), []
    shifts = shifts_in(distribution, budget.percentile)
    levels = level_changes(shifts)
    status = _at_confidence(budget, distribution, levels, TAIL)
    if status.verdict == "breach" and budget.peers > 1:  # Bonferroni's correction
        status = _at_confidence(budget, distribution, levels, TAIL / budget.peers)
    return _ok_if_steady(status, distribution), shifts


def _ok_if_steady(status: Status, distribution: Distribution) -> Status:
    if status.verdict != "unclear" or not _is_steady_count(status.budget, distribution):
        return status
    steady = replace(status, verdict="ok", more_requests=None)
    return steady.noting("Too few for an interval, but this count is steady and never over.")


def _at_confidence(budget: Budget, values: Distribution, levels: list[int], tail: float) -> Status:
    if budget.is_floor:
        return _floor_status(budget, values, levels, tail)
    if budget.percentile is None:
        estimate = rate_estimate(values.values > 0, values.weights, levels, tail, values.bins)
    else:
        estimate = percentile_estimate(values, budget.percentile, levels, tail)
    return _status(budget, values, estimate)


def _is_steady_count(budget: Budget, counts: Distribution) -> bool:
    """Its highest value recurs, as a limit in the code would, or lies far below the ceiling."""
    if budget.unit != "count" or counts.count < FEWEST_FOR_COUNTS:
        return False
    values, highest = counts.values, counts.values.max()
    mean_of = partial(np.average, weights=counts.bins and counts.bins.counts)
    recurs = mean_of(values == highest) >= _RECURRING
    mean = mean_of(values)
    is_far = mean + 3 * math.sqrt(mean_of(np.square(values - mean))) <= budget.target
    return bool(highest <= budget.target and (recurs or is_far))


def _against(budget: Budget, estimate: Estimate) -> Status:
    ends = (estimate.low, estimate.high)
    best, worst = reversed(ends) if budget.is_floor else ends
    verdict: Verdict = "unclear"
    if worst is not None and budget.room(worst) >= 0:
        verdict = "ok"
    elif best is not None and budget.room(best) < 0:
        verdict = "breach"
    return Status(
        budget,
        verdict,
        estimate.value,
        estimate.low,
        estimate.high,
        estimate.count,
        looks_within=budget.room(estimate.value) >= 0,
        basis=estimate,
    )


def _floor_status(budget: Budget, scores: Distribution, levels: list[int], tail: float) -> Status:
    def with_more(share: float) -> Status:
        estimate = mean_estimate(
            scores.values, scores.weights, levels, budget.target, 1 + share, tail, scores.bins
        )
        return _against(budget, estimate)

    if (status := with_more(0)).verdict != "unclear":
        return status
    shares = np.geomspace(0.1, max(_MOST_WORTH_ASKING / scores.count, 1), 128)
    enough = bisect(shares[:-1], False, key=lambda share: with_more(share).verdict != "unclear")
    return replace(status, more_requests=round_request_count(scores.count * shares[enough]))


def _status(budget: Budget, distribution: Distribution, estimate: Estimate) -> Status:
    if (status := _against(budget, estimate)).verdict != "unclear":
        return status
    if budget.percentile is None:
        seen, allowed = estimate.value, budget.target
    else:
        seen, allowed = distribution.share_above(budget.target), 1 - budget.percentile / 100
        status = replace(status, share_over=share_estimate(seen, estimate))
    return replace(status, more_requests=_more_requests(estimate, seen, allowed))


def _more_requests(estimate: Estimate, seen: float, allowed: float) -> int:
    """How many more would settle it, if the share over the limit stays as it was seen."""
    if seen == 0 and allowed > 0:
        needed = math.log(TAIL) / math.log1p(-allowed)
    else:
        spread = Z * math.sqrt(allowed * (1 - allowed))
        # Sitting exactly on the limit, take the gap to be half of one request.
        gap = max(abs(seen - allowed), 0.5 / estimate.count)
        needed = ((spread + math.sqrt(spread**2 + 2 * gap)) / (2 * gap)) ** 2
    return round_request_count(estimate.count * max(needed / estimate.effective_count - 1, 0.1))


def round_request_count(count: float) -> int:
    return math.ceil(float(f"{min(count, _MOST_WORTH_ASKING):.2g}"))


def _without_credit_for_failures(
    status: Status, values: Floats, ran: Flags, sample: Sample
) -> Status:
    unsure = replace(status, verdict="unclear")
    if mostly_failed(sample, ran):
        unsure = replace(unsure, looks_within=False, more_requests=None)
        return unsure.noting("Most requests did not succeed, so their speed proves nothing.")
    budget = status.budget
    assert budget.percentile and status.basis
    successes = sample.distribution(np.where(sample.succeeded, values, np.nan))
    estimate = part_estimate(successes, budget.percentile, status.basis)
    alone = _ok_if_steady(_status(budget, successes, estimate), successes)
    if alone.verdict == "ok" or (status.verdict == "unclear" and alone.looks_within):
        return status
    unsure = replace(unsure, looks_within=alone.looks_within, more_requests=alone.more_requests)
    if status.high is not None:  # the interval that is shown is the one that decides
        unsure = replace(unsure, high=alone.high and max(status.high, alone.high))
    outcome = "breach it" if alone.verdict == "breach" else "do not settle it"
    return unsure.noting(f"Successful requests alone {outcome}.")


def _at_worst(status: Status, values: Floats, unknown: Flags, sample: Sample) -> Status:
    """Values that are only lower bounds earn no `ok`: it must hold were they all over budget."""
    if status.verdict in ("breach", "no_data"):
        return status
    over = 2 * status.budget.target + 1 if status.budget.percentile else 1
    worst, _ = _judge(status.budget, sample.distribution(np.where(unknown, over, values)))
    if worst.verdict == "ok":
        return status
    more = worst.more_requests if worst.looks_within else None
    looks_within = status.looks_within and worst.looks_within
    return replace(
        status, verdict="unclear", high=None, more_requests=more, looks_within=looks_within
    )

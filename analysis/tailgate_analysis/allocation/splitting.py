"""Splits a target over an action's steps, by replaying its requests with each step scaled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailgate_analysis.selection import Traffic
from tailgate_analysis.stats import Distribution, Floats
from tailgate_analysis.text import listed, show_value
from tailgate_analysis.whatif import REMAINDERS, Replay
from tailgate_budgets import Budget, TailgateError
from tailgate_budgets.model import main_percentile, own_lines, percentile_key

# A step has shown that it can be as fast as this share of its runs were.
FASTEST = 0.05
_LEAST_SHARE_OF_SLACK = 0.1  # so that a steady step gets some room too
_NOISE_MS = 1
_HALVINGS = 24
_TOLERANCE = 1.05


@dataclass(frozen=True)
class StepCeiling:
    step: str
    observed_ms: float
    fastest_ms: float
    budget_ms: float
    kept: bool


@dataclass(frozen=True)
class Allocation:
    action: str
    percentile: float
    observed_ms: float
    target_ms: float
    predicted_ms: float
    reachable: bool  # else the steps have the nearest ceilings
    steps: list[StepCeiling]
    segment: str | None = None

    @property
    def summary(self) -> str:
        rank, target = percentile_key(self.percentile), show_value(self.target_ms)
        now, then = show_value(self.observed_ms), show_value(self.predicted_ms)
        if self.reachable:
            return (
                f"With these step ceilings, {rank} would be {then} against {target}; it is {now}."
            )
        return (
            f"{target} is out of reach. The nearest {rank} is {then}, from {now}, with every step "
            f"that is not kept as fast as its fastest {FASTEST:.0%}. `tailgate whatif` ranks "
            "changes of another kind."
        )

    @property
    def why_no_sum(self) -> str:
        return (
            f"The ceilings sum to {show_value(sum(each.budget_ms for each in self.steps))}, not to "
            "the action's: steps are seldom slow in the same request, some overlap, and the time "
            "between them is in none."
        )

    def lines(self) -> list[Budget]:
        """Without the steps so short that noise alone would breach their ceilings."""
        least = min(_NOISE_MS, self.target_ms / 1000)
        steps = {each.step: each.budget_ms for each in self.steps if each.budget_ms >= least}
        ceilings = {None: self.target_ms} | steps
        return [
            Budget(self.action, step, "duration", self.percentile, ms, "ms", "file", self.segment)
            for step, ms in ceilings.items()
        ]

    def as_row(self) -> dict[str, Any]:
        return vars(self) | {"steps": [vars(each) for each in self.steps], "summary": self.summary}


class _Scaling:
    """An action's percentile, and its steps', with each step's own time scaled."""

    def __init__(self, traffic: Traffic, action: str, percentile: float) -> None:
        self._replay, self._share = Replay(traffic, action), percentile / 100
        whole, detail = traffic.measured(action), traffic.detail(action)
        self.observed_ms = Distribution(whole.duration, whole.weights).quantile(self._share)
        walls = {
            step: Distribution(detail.step(step, "wall"), detail.weights)
            for step in self._replay.steps
        }
        self.walls = {s: w for s, w in walls.items() if s != "other" and len(w) and self._at(w) > 0}
        self.observed = {step: self._at(wall) for step, wall in self.walls.items()}
        self._recorded = self._times({})
        # A part's percentile is a little off that of all the requests.
        self._anchor = self.observed_ms / (self._replayed(self._recorded) or 1)

    def checked(self, step: str) -> str:
        return self._replay.checked(step)

    def action_ms(self, factors: Mapping[str, float]) -> float:
        return self._anchor * self._replayed(self._times(factors))

    def steps_ms(self, factors: Mapping[str, float]) -> dict[str, float]:
        """A step that holds others changes with them, and not by its own factor alone."""
        times = self._times(factors)

        def ratio(step: str) -> float:
            before = self._length(step, self._recorded)
            if step in REMAINDERS or not before:
                return factors.get(step, 1)
            return self._length(step, times) / before

        return {step: ms * ratio(step) for step, ms in self.observed.items()}

    def holds_others(self, step: str) -> list[str]:
        replay = self._replay
        inside = replay.within(replay.is_step(step)) & (step not in REMAINDERS)
        return [
            other for other in self.walls if other != step and inside[replay.is_step(other)].any()
        ]

    def _at(self, values: Distribution) -> float:
        return values.quantile(self._share)

    def _times(self, factors: Mapping[str, float]) -> Floats:
        edit = self._replay.unchanged()
        for step, factor in factors.items():
            edit.factor[self._replay.nodes_by_step[step]] = factor
        return self._replay.run(edit)

    def _replayed(self, times: Floats) -> float:
        outcome = self._replay.outcome(times)
        return self._at(Distribution(outcome.duration, outcome.weights))

    def _length(self, step: str, times: Floats) -> float:
        replay, node = self._replay, self._replay.entries(step)
        totals = np.bincount(replay.request[node], times[replay.size + node] - times[node])
        return self._at(Distribution(totals[np.unique(replay.request[node])].astype(float)))


def allocate(
    traffic: Traffic,
    action: str,
    target_ms: float | None = None,
    percentile: float | None = None,
    keep: Sequence[str] = (),
    segment: str | None = None,
) -> Allocation:
    """Each step gives up the same share of the gap between its percentile and its fastest runs."""
    if percentile is not None and not 1 <= percentile <= 100:
        raise TailgateError(f"{percentile:g} is no percentile; write one like 95 or 99.9")
    if segment is not None and segment not in (known := traffic.options(action).segments):
        raise TailgateError(
            f"{action!r} has no segment {segment!r}; it has: {listed(known) or 'none'}"
        )
    traffic, lines = traffic.of_segment(segment), traffic.budgets.of(action, segment)
    ceilings = {line.percentile: line.target for line in own_lines(lines, "duration")}
    percentile = percentile or main_percentile(lines)
    if not (target := target_ms or ceilings.get(percentile)):
        raise TailgateError(
            f"{action!r} has no {percentile_key(percentile)} ceiling to split; give one with "
            "--target 1s"
        )
    scaling = _Scaling(traffic, action, percentile)
    if not scaling.walls:
        raise TailgateError(f"{action!r} has no steps; mark some with `@tailgate.step`")
    kept = {each for step in keep for each in (scaling.checked(step), *scaling.holds_others(step))}
    fastest = {step: wall.quantile(FASTEST) for step, wall in scaling.walls.items()}
    gaps = {s: max(1 - fastest[s] / ms, 0) for s, ms in scaling.observed.items() if s not in kept}

    def factors(cut: float) -> dict[str, float]:
        """A cut of 1 takes each step to its fastest. A negative one shares out slack."""
        least = _LEAST_SHARE_OF_SLACK if cut < 0 else 0
        return {step: 1 - cut * max(gap, least) for step, gap in gaps.items()}

    meets, misses = 1.0, -min(target / (scaling.observed_ms or 1), 1000) / _LEAST_SHARE_OF_SLACK
    reachable = scaling.action_ms(factors(meets)) <= target
    for _ in range(_HALVINGS if reachable else 0):
        middle = (meets + misses) / 2
        if scaling.action_ms(factors(middle)) <= target:
            meets = middle
        else:
            misses = middle
    steps = [
        StepCeiling(
            step,
            scaling.observed[step],
            fastest[step],
            ms if step in kept else _rounded_down(ms),
            step in kept,
        )
        for step, ms in scaling.steps_ms(factors(meets)).items()
    ]
    predicted = scaling.action_ms(factors(meets))
    return Allocation(
        action, percentile, scaling.observed_ms, target, predicted, reachable, steps, segment
    )


def overcommitted(traffic: Traffic, action: str) -> str | None:
    """A warning if the action would break its ceiling with every step just within its own."""
    percentile = traffic.budgets.main_percentile(action)
    target = traffic.budgets.ceilings(action).get(percentile)
    ceilings = {
        line.step: line.target
        for line in traffic.budgets.of(action)
        if line.step and (line.metric, line.percentile) == ("duration", percentile)
    }
    if not (target and ceilings and traffic.count(action)):
        return None
    try:
        scaling = _Scaling(traffic, action, percentile)
    except TailgateError:  # its spans have expired
        return None
    factors = {s: ms / scaling.observed[s] for s, ms in ceilings.items() if s in scaling.observed}
    for step in list(factors):
        factors = dict.fromkeys(scaling.holds_others(step), factors[step]) | factors
    if not factors or (worst := scaling.action_ms(factors)) <= target * _TOLERANCE:
        return None
    return (
        f"The step ceilings of {action!r} cannot meet its own: with {listed(ceilings)} at theirs, "
        f"{percentile_key(percentile)} would be {show_value(worst)} against {show_value(target)}. "
        "`tailgate allocate` finds some that can."
    )


def _rounded_down(ms: float) -> float:
    """To three significant figures."""
    unit = 10.0 ** (math.floor(math.log10(max(ms, 1e-3))) - 2)
    return max(round(math.floor(round(ms / unit, 6)) * unit, 6), 1e-3)

"""The change of a percentile, estimated from the steps that surely moved.

A percentile of a few hundred requests is noisy, mostly from steps that did not change. So the
baseline's requests are given the candidate's times in the steps that did, rank for rank, and the
percentile is taken again.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import scipy

from tailgate_analysis.change.causes.explanation import representative_rows
from tailgate_analysis.change.causes.factors import is_wait
from tailgate_analysis.change.causes.shares import swap_by_rank
from tailgate_analysis.change.difference import Question, difference
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.selection import STEP_VALUE, Sample
from tailgate_analysis.stats import SECTIONS, Distribution, Floats, mean_change
from tailgate_analysis.text import listed, show_value

MOST_STEPS = 12

_FEWEST = 2 * SECTIONS
_MOST_SWAPPED = 4000
_RESAMPLES = 24
_PRECISE = 0.1  # a margin of this share of the change needs no better estimate
_OUTLIERS = 99.5


@dataclass(frozen=True)
class Judged:
    comparison: Comparison
    steps: tuple[str, ...] = ()  # that it was estimated from; none if it was measured directly


class StepTimes:
    """Each step's part of a metric on two sides, in requests that count alike."""

    def __init__(self, metric: str, baseline: Sample, candidate: Sample) -> None:
        self._metric, self._value = metric, STEP_VALUE[metric]
        self._sides = [s.alone(representative_rows(s, metric)) for s in (baseline, candidate)]

    @property
    def is_enough(self) -> bool:
        return min(map(len, self._sides)) >= _FEWEST

    def times(self, step: str) -> list[Floats]:
        return [np.nan_to_num(side.step(step, self._value)) for side in self._sides]

    def appeared(self) -> list[str]:
        before, after = (side.step_means(self._value) for side in self._sides)
        return [step for step, ms in after.items() if ms and not before.get(step)]

    def moved(self, tail: float) -> dict[str, float]:
        """The change of the mean of each large step that surely changed."""
        before, after = (side.step_means(self._value) for side in self._sides)
        size = {step: max(before.get(step, 0), after.get(step, 0)) for step in before | after}
        steps = sorted(filter(size.get, size), key=lambda step: (-size[step], step))[:MOST_STEPS]
        found = {}
        for step in steps:
            times = self.times(step)
            most = max(np.percentile(side, _OUTLIERS) for side in times)
            old, new = (np.minimum(side, most) for side in times)
            change, margin = mean_change(old, new, tail / len(steps))
            # A fall need not be sure: time that moved to another step must not count as added.
            if change > margin or change < -margin / 2:
                found[step] = change
        return found

    def effect(self, steps: Collection[str], percent: float, resamples: int = 0) -> Floats:
        """Of these steps on the percentile; then the same for each resample of whole sections."""
        every = [len(side) // _MOST_SWAPPED + 1 for side in self._sides]
        totals = self._sides[0].metric(self._metric)[:: every[0]]
        old, new = (
            np.array([self.times(step)[side][:: every[side]] for step in steps]) for side in (0, 1)
        )
        sections = [np.array_split(np.arange(side.shape[1]), SECTIONS) for side in (old, new)]
        drawn = np.random.default_rng(0).integers(SECTIONS, size=(resamples + 1, 2, SECTIONS))
        drawn[0] = np.arange(SECTIONS)
        effects = []
        for choice in drawn:
            was, now = (np.concatenate([sections[s][n] for n in choice[s]]) for s in (0, 1))
            added = (swap_by_rank(old[:, was], new[:, now]) - old[:, was]).sum(axis=0)
            levels = [
                Distribution(totals[was] + more).quantile(percent / 100) for more in (0, added)
            ]
            effects.append(levels[1] - levels[0])
        return np.array(effects)


def work_that_moved(moved: dict[str, float], *, same_load: bool) -> dict[str, float]:
    """A wait follows the load and is noisy, so it counts only against a rise, at the same load."""
    return {step: ms for step, ms in moved.items() if not is_wait(step) or (same_load and ms < 0)}


def judged(
    question: Question,
    baseline: Sample,
    candidate: Sample,
    times: StepTimes,
    moved: dict[str, float],
    *,
    wants_size: bool = False,
    only_steps: bool = False,
) -> Judged:
    """Directly, or else by the steps that `moved`.

    `wants_size` also replaces a direct regression whose size is vague, and `only_steps` any.
    """
    direct = difference(question, baseline, candidate)
    if direct.baseline_ms is None or direct.notes or not any(ms > 0 for ms in moved.values()):
        return Judged(direct)
    least_direct = (direct.low_ms or 0) if direct.verdict == "regression" and not only_steps else 0
    if least_direct and (not wants_size or least_direct > (1 - _PRECISE) * (direct.change_ms or 0)):
        return Judged(direct)
    if times.effect(moved, question.percentile)[0] < question.least_change * direct.baseline_ms:
        return Judged(direct)
    change, *resampled = times.effect(moved, question.percentile, _RESAMPLES).tolist()
    margin = -scipy.special.stdtrit(SECTIONS - 1, question.tail) * float(np.std(resampled, ddof=1))
    if change <= margin or least_direct > change + margin:
        return Judged(direct)
    note = (
        f"The change is estimated from {listed(moved)} alone, as the other steps add only noise. "
        f"These {direct.candidate_requests:,} requests themselves have "
        f"{show_value(direct.candidate_ms)}."
    )
    estimate = replace(
        direct,
        verdict="regression",
        candidate_ms=direct.baseline_ms + change,
        change_ms=change,
        low_ms=change - margin,
        high_ms=change + margin,
        more_requests=None,
        notes=[note],
    )
    return Judged(estimate, tuple(moved))

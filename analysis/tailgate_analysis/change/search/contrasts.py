"""Two sets of requests that the search holds against each other, and what it makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from tailgate_analysis.change.causes.explanation import explained, pace_of
from tailgate_analysis.change.difference import Question, with_budget
from tailgate_analysis.change.matching.hours import interleaved
from tailgate_analysis.change.matching.steps import Judged, StepTimes, judged, work_that_moved
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.change.search.model import ComparedWith, Finding
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import percentile
from tailgate_analysis.text import moment_at

_SAME_LOAD = 0.9  # two rates within this factor


@dataclass(frozen=True)
class Contrast:
    baseline: Sample
    candidate: Sample
    compared_with: ComparedWith = "before"
    pooled: tuple[Sample, Sample] | None = None  # with all releases' requests, for the load
    usual: tuple[Sample, Sample] | None = None  # both sides' hours, on other days
    slow_day: Sample | None = None  # of the baseline's days, one that is slow but usual

    def results(self, asked: Sequence[Question]) -> dict[Question, Judged]:
        found = {}
        for metric in dict.fromkeys(question.metric for question in asked):
            times = StepTimes(metric, *self._tested)
            moved = self._moved(times, metric, asked[0].tail) if times.is_enough else {}
            for question in (each for each in asked if each.metric == metric):
                found[question] = self._judged(question, times, moved)
        return {question: found[question] for question in asked}

    def _moved(self, times: StepTimes, metric: str, tail: float) -> dict[str, float]:
        moved = times.moved(tail)
        if self.compared_with == "alongside":
            return moved
        moved = work_that_moved(moved, same_load=self.load_factor > _SAME_LOAD)
        if moved and self.usual and (other_days := StepTimes(metric, *self.usual)).is_enough:
            daily = {step: np.diff([t.mean() for t in other_days.times(step)])[0] for step in moved}
            return {step: ms for step, ms in moved.items() if daily[step] / ms < 1 / 2}
        return moved

    def _judged(self, question: Question, times: StepTimes, moved: dict[str, float]) -> Judged:
        wants_size = self.compared_with != "before" or self.usual is not None
        result = judged(question, *self._tested, times, moved, wants_size=wants_size)
        if not self._is_usual(question, result):
            return result
        # The day's own swing may hide a step's lasting change, or come on top of it.
        result = judged(question, *self._tested, times, moved, only_steps=True)
        if result.steps and not self._is_usual(question, result):
            return result
        return Judged(replace(result.comparison, verdict="unclear"))

    def _is_usual(self, question: Question, result: Judged) -> bool:
        """Whether other days have changed as much between the same hours, or have been as slow."""
        found = result.comparison
        if found.verdict not in ("regression", "improvement") or not found.change_ms:
            return False
        least = question.least_change * (found.baseline_ms or 0)
        if self.usual and not result.steps:
            was, now = (level_of(side, question) for side in self.usual)
            surely = found.low_ms if found.change_ms > 0 else found.high_ms
            return (now - was) / found.change_ms > 1 / 2 or (now - was) / (surely or 1) > 1
        if self.slow_day is None or found.change_ms < 0:
            return False
        if not result.steps:
            return (found.candidate_ms or 0) - level_of(self.slow_day, question) < least
        times = StepTimes(question.metric, self.slow_day, self.candidate)
        return times.is_enough and times.effect(result.steps, question.percentile)[0] < least / 2

    @property
    def load_factor(self) -> float:
        paces = (pace_of(side, side[:1]) for side in self._loads)
        was, now = (pace.arrivals.sum() / max(pace.gaps_s.sum(), 1e-9) for pace in paces)
        return now / was if was else 1

    @property
    def has_same_load(self) -> bool:
        return _SAME_LOAD < self.load_factor < 1 / _SAME_LOAD

    @cached_property
    def _tested(self) -> tuple[Sample, Sample]:
        if self.compared_with == "same_hours":
            return interleaved(self.baseline), interleaved(self.candidate)
        return self.baseline, self.candidate

    @property
    def _loads(self) -> tuple[Sample, Sample]:
        return self.pooled or (self.baseline, self.candidate)

    def finding(
        self, results: dict[Question, Judged], began_us: int, release: str | None, *, creeps: bool
    ) -> tuple[Question, Finding] | None:
        """One for each event, at the first percentile that breaks a budget or shows its size."""
        sides = self.baseline, self.candidate
        worse = {
            question: with_budget(result.comparison, question, *sides)
            for question, result in results.items()
            if result.comparison.verdict == "regression"
        }
        if not worse:
            return None
        largest = max(map(_factor, worse.values()))
        sizeable = next(q for q, result in worse.items() if _factor(result) >= largest / 3)
        question = next((q for q, result in worse.items() if result.breaks_budget), sizeable)
        comparison = explained(worse[question], self._loads, self._tested, results[question].steps)
        lower = [
            result.comparison.change_ms or 0
            for q, result in results.items()
            if q.metric == "duration" and q.percentile < 99
        ]
        rose_by_half_as_much = any(2 * ms > (comparison.change_ms or 0) for ms in lower)
        finding = Finding(
            **vars(comparison),
            id="",
            kind="release" if release else "creep" if creeps else "jump",
            started_at=moment_at(began_us),
            release=release,
            tail_only=question.percentile >= 99 and bool(lower) and not rose_by_half_as_much,
            baseline_from=moment_at(self.baseline.started_us[0]),
            baseline_until=moment_at(self.baseline.started_us[-1] + 1),
            candidate_from=moment_at(self.candidate.started_us[0]),
            candidate_until=moment_at(self.candidate.started_us[-1] + 1),
            compared_with=self.compared_with,
        )
        return question, with_id(finding)


def with_id(finding: Finding) -> Finding:
    step = finding.root_cause.step if finding.root_cause else None
    when = (finding.release,) if finding.release else (step, f"{finding.started_at:%F %R}")
    event = repr((finding.action, *when)).encode(errors="replace")
    return replace(finding, id=sha256(event).hexdigest()[:12])


def level_of(sample: Sample, question: Question) -> float:
    return percentile(sample.metric(question.metric), question.percentile, sample.weights) or 0


def _factor(rise: Comparison) -> float:
    return (rise.change_ms or 0) / max(rise.baseline_ms or 0, 1e-9)

"""What a set of levers does to an action's percentile and its budgets."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tailgate_analysis.error_budgets import USERS_FIGURES, cost_of
from tailgate_analysis.selection import Sample, Traffic
from tailgate_analysis.stats import Floats
from tailgate_analysis.stats import percentile as percentile_of
from tailgate_analysis.text import counted, show_change, show_cost, show_value
from tailgate_analysis.verdicts import Status, Verdict, judge
from tailgate_analysis.whatif import likeness, step_changes
from tailgate_analysis.whatif.engines import Engines, find_engines
from tailgate_analysis.whatif.knock_on import settle
from tailgate_analysis.whatif.levers import Lever
from tailgate_analysis.whatif.model_calls import TOKEN_LEVERS, ModelCalls
from tailgate_analysis.whatif.queues import Queues, find_queues
from tailgate_analysis.whatif.replay import Edit, Replay
from tailgate_analysis.whatif.settled import (
    EngineChange,
    QueueChange,
    Settled,
    caveats,
    overflow,
    refuse_unseen,
)
from tailgate_budgets import Budget, TailgateError
from tailgate_budgets.model import MAX, main_percentile

METRICS = ("duration", "ttft")

# Which requests become hits matters in a small sample, so the middle of several choices is taken.
_OFFSETS = (0.5, 0.1, 0.3, 0.7, 0.9)
_ONE_CHOICE_FROM = 3000
_CURVE = (10, 25, 50, 75, 90, 95, 99, 99.9)
_OUTCOMES: dict[Verdict | None, str] = {
    "ok": "The budget of {} would hold.",
    "breach": "The budget of {} would not hold.",
    "unclear": "It is unclear whether the budget of {} would hold.",
}


@dataclass(frozen=True)
class Line:
    """One percentile, before and after. `after.observed` is None if a queue overflows."""

    observed_ms: float
    after: Status

    @property
    def verdict(self) -> Verdict | None:
        return self.after.verdict if math.isfinite(self.after.budget.target) else None

    @property
    def change_ms(self) -> float | None:
        return None if self.after.observed is None else self.after.observed - self.observed_ms

    def as_row(self) -> dict[str, Any]:
        after, budget = self.after, self.after.budget
        return {
            "metric": budget.metric,
            "percentile": budget.percentile,
            "observed_ms": self.observed_ms,
            "predicted_ms": after.observed,
            "low_ms": after.low,
            "high_ms": after.high,
            "change_ms": self.change_ms,
            "budget_ms": budget.target if self.verdict else None,
            "verdict": self.verdict,
        }


@dataclass(frozen=True)
class Point:
    percentile: float
    observed_ms: float
    predicted_ms: float


@dataclass(frozen=True)
class Prediction:
    levers: Sequence[Lever]
    line: Line
    others: list[Line]  # the action's other budgets on a duration or a first token
    queues: list[QueueChange]
    assumptions: list[str]
    notes: list[str]
    before: Sample
    after: Sample
    engines: Sequence[EngineChange] = ()

    @property
    def summary(self) -> str:
        line, after, budget = self.line, self.line.after, self.line.after.budget
        if line.change_ms is None:
            full = overflow([*self.queues, *self.engines])
            assert full
            return (
                f"The slots of {full.step} would get {full.utilisation_after:.0%} of the work "
                f"that they can do, so waits would grow without limit."
            )
        moves = (
            f"go from {show_value(line.observed_ms)} to {show_value(after.observed)} "
            f"({show_change(line.change_ms)})"
            if abs(line.change_ms) > 1e-4 * line.observed_ms
            else f"stay at {show_value(line.observed_ms)}"
        )
        outcome = _OUTCOMES.get(line.verdict, "").format(show_value(budget.target))
        return f"{budget.label} would {moves}. {outcome}".strip()

    def as_row(self) -> dict[str, Any]:
        return {
            "action": self.line.after.budget.action,
            "levers": [lever.option for lever in self.levers],
            **self.line.as_row(),
            "extra_calls": 0.0,
            "requests": self.line.after.requests,
            "summary": self.summary,
            "assumptions": self.assumptions,
            "notes": self.notes,
            "other_budgets": [line.as_row() for line in self.others],
            "queues": [asdict(queue) for queue in self.queues],
            "engines": [asdict(engine) for engine in self.engines],
        }


class Study:
    """One action's replay, to ask several questions of."""

    def __init__(self, traffic: Traffic, action: str) -> None:
        self.traffic, self.action = traffic, action
        self.replay = Replay(traffic, action)
        self.budgets = [line for line in traffic.budgets.own(action) if line.metric in METRICS]

    @cached_property
    def queues(self) -> Queues:
        return find_queues(self.replay, self.engines.waits)

    @cached_property
    def engines(self) -> Engines:
        return find_engines(self.replay)

    @cached_property
    def model_calls(self) -> ModelCalls:
        return ModelCalls(self.replay)

    def budget(self, metric: str, percentile: float | None) -> Budget:
        """The line that is asked about; its target is infinite where the action has none."""
        if metric not in METRICS:
            raise TailgateError(f"the metric {metric!r} cannot be predicted; use duration or ttft")
        if percentile is not None and not 1 <= percentile <= MAX:
            raise TailgateError(f"{percentile:g} is no percentile; write one like 95 or 99.9")
        percentile = percentile or main_percentile(self.budgets, metric)
        unlimited = Budget(self.action, None, metric, percentile, math.inf, "ms", "file")
        return self.traffic.budgets.line_at(self.action, metric, percentile) or unlimited

    def predict(
        self,
        levers: Sequence[Lever],
        metric: str | None = None,
        percentile: float | None = None,
        *,
        other_budgets: bool = True,
    ) -> Prediction:
        names = {lever.name for lever in levers}
        streams = "stream" in names
        budget = self.budget(metric or ("ttft" if streams else "duration"), percentile)
        before = _shown(self.replay.sample) if streams else self.replay.sample
        if np.isnan(before.metric(budget.metric)).all():
            raise TailgateError(
                f"no request of {self.action!r} has a first token; ask about the duration, or "
                "what --stream would do"
            )
        chooses = names & {"cache-hit-rate", "prefix-hit-rate"} and len(before) < _ONE_CHOICE_FROM
        runs = []
        for offset in _OFFSETS if chooses else _OFFSETS[:1]:
            edit, assumptions = self._edit(levers, offset)
            settled = settle(self.replay, edit, self.queues, self.engines, levers)
            runs.append((self._outcome(settled.times, streams), settled))
        after, settled = sorted(runs, key=lambda run: _value(budget, run[0]))[len(runs) // 2]
        refuse_unseen(self.queues, settled, _most_beyond(budget))
        direct = self._outcome(settled.direct, streams)
        others = [
            line
            for line in self.budgets
            if other_budgets and line != budget and not np.isnan(before.metric(line.metric)).all()
        ]
        line, *more = (
            _line(b, self._whole(b, streams), before, direct, after, settled)
            for b in [budget, *others]
        )
        slower = "load" in names or bool((edit.factor > 1).any())
        notes = caveats(self.queues, self.engines, settled, slower) + self._warnings(
            line.after, bool(levers)
        )
        notes += self._won_back(before, after) if levers and line.change_ms is not None else ()
        assumptions += [change.words for change in settled.changes]
        if settled.changes and not self.replay.of_action.all():
            assumptions.append("Other actions in the queue keep their steps' recorded times.")
        return Prediction(
            levers, line, more, settled.queues, assumptions, notes, before, after, settled.engines
        )

    def curve(self, found: Prediction) -> list[Point]:
        """The percentiles that the replayed requests are enough for; none if a queue overflows."""
        budget, streams = found.line.after.budget, any(it.name == "stream" for it in found.levers)
        whole, points = self._whole(budget, streams), []
        for rank in _CURVE if found.line.after.observed is not None else ():
            if len(found.after) * (100 - rank) >= 100:
                line = replace(budget, percentile=rank)
                after = _value(line, found.after) * _anchor(line, whole, found.before)
                points.append(Point(rank, _value(line, whole), after))
        return points

    def _whole(self, budget: Budget, streams: bool) -> Sample:
        if streams and budget.metric == "ttft":
            return _shown(self.traffic.sample(self.action))
        return self.traffic.measured(self.action, budget.metric)

    def _edit(self, levers: Sequence[Lever], offset: float) -> tuple[Edit, list[str]]:
        replay, edit, words = self.replay, self.replay.unchanged(), []
        for lever in levers:
            match lever.name:
                case "scale" | "remove":
                    words.append(step_changes.scale(replay, edit, lever.step or "", lever.value))
                case "parallel":
                    words.append(step_changes.run_together(replay, edit, lever.step or ""))
                case "cache-hit-rate":
                    words.append(likeness.raise_hit_rate(replay, edit, lever.value, offset))
                case "no-cold-starts":
                    words.append(likeness.warm_up(replay, edit))
                case "stream":
                    words.append(
                        "The last model call's first token goes straight to the user. Until now, "
                        "an answer that was not streamed showed at the end of its request."
                    )
                case "load":
                    words.append(
                        f"The recorded arrivals come {lever.value:g} times as fast, whatever the "
                        "latency, and only recorded queues and batches feel it."
                    )
        if tokens := {lever.name: lever.value for lever in levers if lever.name in TOKEN_LEVERS}:
            words += self.model_calls.change(edit, tokens, offset)
        return edit, words

    def _outcome(self, times: Floats, streams: bool) -> Sample:
        outcome = self.replay.outcome(times)
        if not streams:
            return outcome
        first = self.model_calls.streamed(times)[self.replay.judged] / 1e6
        return replace(outcome, ttft=np.fmin(_shown(outcome).ttft, first))

    def _won_back(self, before: Sample, after: Sample) -> list[str]:
        now, then = (cost_of(self.traffic, self.action, sample) for sample in (before, after))
        if (
            not (cost := self.traffic.options(self.action).latency_cost)
            or now is None
            or then is None
        ):
            return []
        verb, amount = "win back" if then <= now else "lose another", abs(now - then)
        return [
            f"It would {verb} {show_cost(amount, cost.currency)} in this window. {USERS_FIGURES}"
        ]

    def _warnings(self, after: Status, changed: bool) -> list[str]:
        notes = []
        if after.observed is not None and after.high is None:
            notes.append(
                f"With {counted(after.requests, 'request')} we cannot tell how high "
                f"{after.budget.label} may be; widen the window or send more."
            )
        if after.note and after.observed is not None:
            notes.append(
                f"With the change: {after.note[0].lower()}{after.note[1:]}"
                if changed
                else after.note
            )
        return notes

    @property
    def basis(self) -> str:
        replayed, total = len(self.replay.sample), self.replay.traffic.count(self.replay.action)
        if replayed == total:
            return f"From a replay of {counted(total, 'request')}."
        return f"From a replay of {replayed:,} of the {total:,} requests, scaled to them all."


def _shown(sample: Sample) -> Sample:
    return replace(sample, ttft=np.fmin(sample.ttft, sample.duration))


def _value(budget: Budget, sample: Sample) -> float:
    return (
        percentile_of(sample.metric(budget.metric), budget.percentile or MAX, sample.weights) or 0
    )


def _anchor(budget: Budget, whole: Sample, part: Sample) -> float:
    """A part's percentile is a little off that of all the requests, before a change and after."""
    replayed = _value(budget, part)
    return _value(budget, whole) / replayed if replayed else 1


def _most_beyond(budget: Budget) -> float:
    """The share of calls that may run in a batch of an unseen size, and not set the percentile."""
    return min(1 - (budget.percentile or MAX) / 100, 0.05)


def _line(
    budget: Budget, whole: Sample, before: Sample, direct: Sample, after: Sample, settled: Settled
) -> Line:
    observed = _value(budget, whole)
    if settled.overflow:
        return Line(observed, Status(budget, "breach", requests=len(after)))
    anchor = _anchor(budget, whole, before)
    status = judge(
        budget, replace(after, duration=after.duration * anchor, ttft=after.ttft * anchor)
    )
    misfit = max((change.misfit for change in settled.changes), default=0)
    margin = misfit * abs(_value(budget, after) - _value(budget, direct))
    low = None if status.low is None else max(status.low - margin, 0)
    high = None if status.high is None else status.high + margin
    if any(engine.beyond > _most_beyond(budget) for engine in settled.engines):
        high = None
    is_open = (low or 0) <= budget.target < (math.inf if high is None else high)
    verdict = "unclear" if is_open else status.verdict
    return Line(observed, replace(status, low=low, high=high, verdict=verdict))

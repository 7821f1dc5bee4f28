"""Says why a step takes longer.

A step's time per request is calls per request, times tokens per call, times time per token. The
factor that grew most, and measurably, is the cause. A wait is explained by what it waits for.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from tailgate_analysis.change.causes.model import Cause, StepChange
from tailgate_analysis.selection import TURNS, Sample
from tailgate_analysis.stats import SECTIONS, Floats, section_sums, surplus_variance
from tailgate_analysis.text import show_value

_WAITS = re.compile(r"queue|(?<![a-z])wait(?!.*retry)|^outside_engine$")
_MODEL_WORK = ("prefill", "reasoning", "decode")
_TOKENS = {"prefill": "input_tokens", "decode": "output_tokens", "reasoning": "output_tokens"}
_SMALLEST_GROWTH = 1.02
_SIGNIFICANCE = 0.005
_FOLLOWS_TOKENS = 0.6  # the correlation from which any other step counts as generating
_FOLLOWS_TURNS = 0.6
_FOLLOWS_LOAD = 0.15
_MUCH_MORE_LOAD = 1.5
_SLOWED_WITH_THE_REST = 1.1


@dataclass(frozen=True)
class Pace:
    """The gaps between a side's arrivals, and how many came just before each sampled request."""

    gaps_s: Floats
    arrivals: Floats  # in each gap: more than one where requests were sampled
    crowding: Floats


@dataclass(frozen=True)
class _Growth:
    before: float
    after: float
    is_sure: bool

    @property
    def size(self) -> float:
        """The logarithm of the factor; 0 unless it measurably grew."""
        if not self.is_sure or self.after <= self.before * _SMALLEST_GROWTH:
            return 0
        return math.log(self.after / self.before) if self.before > 0 else math.inf


class Causes:
    def __init__(self, baseline: Sample, candidate: Sample, paces: tuple[Pace, Pace]) -> None:
        self._sides, self._paces = (baseline, candidate), paces
        self._load = _growth(*((pace.arrivals, pace.gaps_s) for pace in paces))

    def explain(self, step: str, change_ms: float) -> StepChange:
        ran = [bool((~np.isnan(side.step(step, "calls"))).any()) for side in self._sides]
        change = StepChange(step, change_ms)
        if not ran[1]:
            return replace(change, presence="vanished", reason="no longer runs")
        if not ran[0]:
            return replace(change, presence="appeared", cause="more_calls", reason="is new")
        if change_ms <= 0:
            return change
        if is_wait(step):
            return self._explain_wait(change)
        return self._explain_work(change)

    def _each(self, step: str, value: str) -> list[Floats]:
        return [np.nan_to_num(side.step(step, value)) for side in self._sides]

    def _per_request(self, values: list[Floats]) -> _Growth:
        return _growth(*((each, np.ones(len(each))) for each in values))

    def _explain_work(self, change: StepChange) -> StepChange:
        calls, walls = self._each(change.step, "calls"), self._each(change.step, "wall")
        more_calls = self._per_request(calls)
        reason = self._turns_reason(calls) or _calls_reason(more_calls, calls)
        options: list[tuple[float, Cause, str]] = [(more_calls.size, "more_calls", reason)]
        if counted := self._tokens(change.step, walls):
            kind, tokens = counted
            longer = _growth(*((t, c * (t > 0)) for t, c in zip(tokens, calls, strict=True)))
            slower = _growth(*((w * (t > 0), t) for w, t in zip(walls, tokens, strict=True)))
            unit = "token"
            reason = (
                f"handled more {kind} tokens ({longer.before:,.0f} to {longer.after:,.0f} a call)"
            )
            options.append((longer.size, "more_tokens", reason))
        else:
            slower, unit = _growth(*zip(walls, calls, strict=True)), "call"
        options.append((slower.size, *self._slower(f"per {unit}", slower, walls[1], calls[1])))
        exposed = _growth(*zip(self._each(change.step, "critical"), walls, strict=True))
        size, cause, reason = max(options, key=lambda option: option[0])
        if not size and exposed.size:
            size, cause, reason = exposed.size, "slower", "overlaps other work less than it did"
        return replace(change, cause=cause, reason=reason) if size else change

    def _turns_reason(self, calls: list[Floats]) -> str | None:
        """Where requests take more turns, and a step's calls follow the turns."""
        if not all(TURNS in side.measures for side in self._sides):
            return None
        turns = [side.measures[TURNS] for side in self._sides]
        growth = self._per_request(turns)
        if not growth.size or not np.median(turns[0]):  # a first model call is no further turn
            return None
        if _correlation(np.concatenate(turns), np.concatenate(calls)) < _FOLLOWS_TURNS:
            return None
        ranks = np.linspace(0, 1, 2 * max(map(len, turns)))
        before, after = (np.quantile(each, ranks, method="inverted_cdf") for each in turns)
        extra = round(float((after - before)[after > before].mean()))
        share = min((growth.after - growth.before) / extra, 1)
        more = "one more turn" if extra == 1 else f"{extra} more turns"
        return (
            f"ran more often, with {more} in about {share:.0%} of requests "
            f"({growth.before:.3g} to {growth.after:.3g} model calls a request)"
        )

    def _tokens(self, step: str, walls: list[Floats]) -> tuple[str, list[Floats]] | None:
        """The tokens that the step's time follows: 0 where it did not run, or they are unknown."""
        column = _TOKENS.get(step, "output_tokens")
        tokens = [
            np.nan_to_num(side.metric(column).astype(float)) * (wall > 0)
            for side, wall in zip(self._sides, walls, strict=True)
        ]
        if not all(each.any() for each in tokens):
            return None
        known = tokens[0] > 0
        if step in _TOKENS or _correlation(tokens[0][known], walls[0][known]) > _FOLLOWS_TOKENS:
            return column.removesuffix("_tokens"), tokens
        return None

    def _slower(self, per: str, slower: _Growth, wall: Floats, calls: Floats) -> tuple[Cause, str]:
        figures = f"{per} ({show_value(slower.before)} to {show_value(slower.after)})"
        if self._load.size < math.log(_MUCH_MORE_LOAD):
            return "slower", f"got slower {figures}"
        # The load is to blame if the step is slow just when requests crowd in, or most steps are.
        ran = calls > 0
        follows_load = _correlation(self._paces[1].crowding[ran], wall[ran]) > _FOLLOWS_LOAD
        if follows_load or self._most_steps_slowed:
            return "more_load", f"slowed {figures} under more load ({self._rates()})"
        return "slower", f"got slower {figures}; traffic also rose ({self._rates()})"

    @cached_property
    def _most_steps_slowed(self) -> bool:
        before, after = (side.step_means() for side in self._sides)
        slowed = [
            after.get(step, 0) > ms * _SLOWED_WITH_THE_REST for step, ms in before.items() if ms
        ]
        return sum(slowed) >= max(3, len(slowed) * 2 / 3)

    def _explain_wait(self, change: StepChange) -> StepChange:
        wait = self._per_request(self._each(change.step, "wall"))
        if wait.after <= wait.before * _SLOWED_WITH_THE_REST:
            return change
        work = {step: self._each(step, "wall") for step in self._behind(change.step)}
        totals = [
            sum((walls[side] for walls in work.values()), np.zeros(len(self._sides[side])))
            for side in (0, 1)
        ]
        more_work = self._per_request(totals)
        if more_work.size > self._load.size:
            behind = max(work, key=lambda step: work[step][1].mean() - work[step][0].mean())
            reason = f"grew because {behind}, behind it, did"
            return replace(change, cause="knock_on", reason=reason, behind=behind)
        if self._load.size:
            reason = f"grew under more load ({self._rates()})"
            return replace(change, cause="more_load", reason=reason)
        if not wait.size:
            return change
        reason = (
            f"grew ({show_value(wait.before)} to {show_value(wait.after)} on average) with no more "
            "traffic or work in this action; look for fewer slots, or for other traffic"
        )
        return replace(change, cause="slower", reason=reason)

    def _behind(self, wait: str) -> list[str]:
        """The work that holds what is waited for: the model's, or else the next step's."""
        steps = self._sides[1].steps
        later = [step for step in steps[steps.index(wait) + 1 :] if not _WAITS.search(step)]
        return [step for step in later if step in _MODEL_WORK] or later[:1]

    def _rates(self) -> str:
        return f"{self._load.before:.3g} to {self._load.after:.3g} requests a second"


def is_wait(step: str) -> bool:
    return bool(_WAITS.search(step)) and not step.startswith("retry")


def _calls_reason(growth: _Growth, calls: list[Floats]) -> str:
    was, now = (float((each > 0).mean()) for each in calls)
    if growth.before and now / was > math.sqrt(growth.after / growth.before):
        return f"ran in more requests ({was:.0%} to {now:.0%}), as when a cache misses more"
    return f"was called more often ({growth.before:.3g} to {growth.after:.3g} times a request)"


def _growth(*sides: tuple[Floats, Floats]) -> _Growth:
    """Two ratios of sums. Their errors come from sections, so that correlation is allowed for."""
    ratios, variance, freedom = [], 0.0, 0
    for above, below in sides:
        total = float(below.sum())
        ratios.append(float(above.sum()) / total if total else 0.0)
        sections = min(SECTIONS, len(above))
        if sections < 2 or not total:
            variance = math.inf
            continue
        sums = (section_sums(series, sections) for series in (above, below))
        variance += surplus_variance(*sums) / total**2
        freedom += sections - 1
    margin = -scipy.special.stdtrit(max(freedom, 1), _SIGNIFICANCE) * math.sqrt(variance)
    return _Growth(ratios[0], ratios[1], bool(ratios[1] - ratios[0] > margin))


def _correlation(first: Floats, second: Floats) -> float:
    """Of ranks, so that a few outliers do not decide."""
    if len(first) < SECTIONS or np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0
    ranks = [np.searchsorted(np.sort(values), values) for values in (first, second)]
    return float(np.corrcoef(np.array(ranks, float))[0, 1])

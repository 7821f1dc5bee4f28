"""Says why a step takes longer.

A step's time per request is calls per request, times tokens per call, times time per token. The
factor that grew most, and measurably, is the cause. A wait is explained by what it waits for.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tailgate_analysis.change.causes.batching import Batch, batch_of, running_beside
from tailgate_analysis.change.causes.growth import (
    Growth,
    mean_growth,
    ratio_growth,
)
from tailgate_analysis.change.model import Cause, StepChange
from tailgate_analysis.selection import TURNS, Sample
from tailgate_analysis.stats import Floats, rank_correlation
from tailgate_analysis.text import show_value

_WAITS = re.compile(r"queue|(?<![a-z])wait(?!.*retry)|^outside_engine$")
_RETRIES = re.compile(r"(?<![a-z])(retry|retries|backoff)(?![a-z])", re.IGNORECASE)
_MODEL_WORK = ("prefill", "reasoning", "decode")
_TOKENS = {"prefill": "input_tokens", "decode": "output_tokens", "reasoning": "output_tokens"}
_FOLLOWS_TOKENS = 0.6  # the correlation from which any other step counts as generating
_FOLLOWS_TURNS = 0.6
_FOLLOWS_LOAD = 0.15
_MUCH_MORE_LOAD = 1.5
_SLOWED_WITH_THE_REST = 1.1
_FILLS_THE_BATCH = 0.25  # of the growth in time per token; less than that cannot be behind it


@dataclass(frozen=True)
class Pace:
    """The gaps between a side's arrivals, and how many came just before each sampled request."""

    gaps_s: Floats
    arrivals: Floats  # in each gap: more than one where requests were sampled
    crowding: Floats
    whole: Sample  # every request of the side


class Causes:
    def __init__(self, baseline: Sample, candidate: Sample, paces: tuple[Pace, Pace]) -> None:
        self._sides, self._paces = (baseline, candidate), paces
        self._load = ratio_growth(*((pace.arrivals, pace.gaps_s) for pace in paces))

    def explain(self, step: str, change_ms: float) -> StepChange:
        ran = [bool((~np.isnan(side.step(step, "calls"))).any()) for side in self._sides]
        change = StepChange(step, change_ms)
        if not ran[1]:
            return replace(change, presence="vanished", reason="no longer runs")
        if is_retry(step) and (retries := self._explain_retries(change)):
            return replace(retries, presence="both" if ran[0] else "appeared")
        if not ran[0]:
            return replace(change, presence="appeared", cause="more_calls", reason="is new")
        if change_ms <= 0:
            return change
        if is_wait(step):
            return self._explain_wait(change)
        return self._explain_work(change)

    def _each(self, step: str, value: str) -> list[Floats]:
        return [np.nan_to_num(side.step(step, value)) for side in self._sides]

    def _explain_retries(self, change: StepChange) -> StepChange | None:
        calls = self._each(change.step, "calls")
        retries = mean_growth(calls)
        # A step that every request always entered only wraps a call that may be retried.
        if change.change_ms <= 0 or not retries.size or calls[0].all():
            return None
        reason = retries_reason(mean_growth([(each > 0).astype(float) for each in calls]))
        return replace(change, cause="retries", reason=reason)

    def _explain_work(self, change: StepChange) -> StepChange:
        calls, walls = self._each(change.step, "calls"), self._each(change.step, "wall")
        more_calls = mean_growth(calls)
        reason = self._turns_reason(calls) or _calls_reason(more_calls, calls)
        options: list[tuple[float, Cause, str]] = [(more_calls.size, "more_calls", reason)]
        if counted := self._tokens(change.step, walls):
            kind, tokens = counted
            longer = ratio_growth(*((t, c * (t > 0)) for t, c in zip(tokens, calls, strict=True)))
            slower = ratio_growth(*((w * (t > 0), t) for w, t in zip(walls, tokens, strict=True)))
            unit = "token"
            reason = (
                f"handled more {kind} tokens ({longer.before:,.0f} to {longer.after:,.0f} a call)"
            )
            options.append((longer.size, "more_tokens", reason))
            if kind == "output" and (batch := self._batch(slower, walls, tokens)):
                return self._explain_batch(change, batch, options)
        else:
            slower, unit = ratio_growth(*zip(walls, calls, strict=True)), "call"
        options.append((slower.size, *self._slower(f"per {unit}", slower, walls[1], calls[1])))
        exposed = ratio_growth(*zip(self._each(change.step, "critical"), walls, strict=True))
        size, cause, reason = max(options, key=lambda option: option[0])
        if not size and exposed.size:
            size, cause, reason = exposed.size, "slower", "overlaps other work less than it did"
        return replace(change, cause=cause, reason=reason) if size else change

    def _batch(self, slower: Growth, walls: list[Floats], tokens: list[Floats]) -> Batch | None:
        """Where a fuller batch could be why each token takes longer."""
        if not slower.size:
            return None
        running = [
            running_beside(side, pace.whole)
            for side, pace in zip(self._sides, self._paces, strict=True)
        ]
        batch = batch_of(running, walls, tokens)
        # Of sampled requests the number running is rough, and so explains too little.
        is_rough = any(p.whole.filter.is_sample or p.whole.weight.max() > 1 for p in self._paces)
        return None if batch and is_rough and not batch.explains else batch

    def _explain_batch(
        self, change: StepChange, batch: Batch, options: list[tuple[float, Cause, str]]
    ) -> StepChange:
        """A slower model fills the batch too, so more work must be seen to have filled it."""
        prompts = self._tokens("prefill", self._each("prefill", "wall"))
        longer = ratio_growth(*((t, np.sign(t)) for t in prompts[1])).size if prompts else 0
        loaded = f"{batch.reason}, under more load ({self._rates()})"
        size, cause, reason = max([*options, (self._load.size, "more_load", loaded)])
        slower = batch.per_token.size
        if longer > max(size, slower):
            reason = f"{batch.reason}, as longer prompts held it up"
            return replace(change, cause="knock_on", reason=reason, behind="prefill")
        is_filled = batch.explains and size >= _FILLS_THE_BATCH * slower
        if is_filled or (cause != "more_load" and size > max(batch.unexplained, slower / 2)):
            return replace(change, cause=cause, reason=reason)
        return replace(change, cause="slower", reason=f"got slower per token {batch.figures}")

    def _turns_reason(self, calls: list[Floats]) -> str | None:
        """Where requests take more turns, and a step's calls follow the turns."""
        if not all(TURNS in side.measures for side in self._sides):
            return None
        turns = [side.measures[TURNS] for side in self._sides]
        growth = mean_growth(turns)
        if not growth.size or not np.median(turns[0]):  # a first model call is no further turn
            return None
        if rank_correlation(np.concatenate(turns), np.concatenate(calls)) < _FOLLOWS_TURNS:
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
        if step in _TOKENS or rank_correlation(tokens[0][known], walls[0][known]) > _FOLLOWS_TOKENS:
            return column.removesuffix("_tokens"), tokens
        return None

    def _slower(self, per: str, slower: Growth, wall: Floats, calls: Floats) -> tuple[Cause, str]:
        figures = f"{per} ({show_value(slower.before)} to {show_value(slower.after)})"
        if self._load.size < math.log(_MUCH_MORE_LOAD):
            return "slower", f"got slower {figures}"
        # The load is to blame if the step is slow just when requests crowd in, or most steps are.
        ran = calls > 0
        follows_load = rank_correlation(self._paces[1].crowding[ran], wall[ran]) > _FOLLOWS_LOAD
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
        wait = mean_growth(self._each(change.step, "wall"))
        if wait.after <= wait.before * _SLOWED_WITH_THE_REST:
            return change
        work = {step: self._each(step, "wall") for step in self._behind(change.step)}
        totals = [
            sum((walls[side] for walls in work.values()), np.zeros(len(self._sides[side])))
            for side in (0, 1)
        ]
        more_work = mean_growth(totals)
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
        work = [step for step in later if step in _MODEL_WORK] or later[:1]
        return list(dict.fromkeys([*work, *filter(is_retry, steps)]))

    def _rates(self) -> str:
        return f"{self._load.before:.3g} to {self._load.after:.3g} requests a second"


def is_retry(step: str) -> bool:
    return bool(_RETRIES.search(step))


def is_wait(step: str) -> bool:
    return bool(_WAITS.search(step)) and not step.startswith("retry")


def retries_reason(retried: Growth, status: object = None) -> str:
    after = f", mostly after status {status}" if status else ""
    shares = f"in {retried.before:.0%} to {retried.after:.0%} of requests"
    return f"grew as more calls were retried ({shares}{after})"


def _calls_reason(growth: Growth, calls: list[Floats]) -> str:
    was, now = (float((each > 0).mean()) for each in calls)
    if growth.before and now / was > math.sqrt(growth.after / growth.before):
        return f"ran in more requests ({was:.0%} to {now:.0%}), as when a cache misses more"
    return f"was called more often ({growth.before:.3g} to {growth.after:.3g} times a request)"

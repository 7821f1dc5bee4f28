"""A synchronous call that holds the event loop, and so slows every step that awaits."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_analysis.change.causes.explanation import with_steps
from tailgate_analysis.change.causes.factors import is_wait
from tailgate_analysis.change.causes.growth import mean_growth, ratio_growth
from tailgate_analysis.change.causes.sides import Requests
from tailgate_analysis.change.model import Comparison, Stack, StepChange
from tailgate_analysis.profiles import BLOCKED_BY, folded_stacks
from tailgate_analysis.selection import load_more
from tailgate_analysis.stats import Floats
from tailgate_analysis.text import show_value
from tailgate_sql.read import attribute

_MOST_OF_IT = 0.5
_NEAR = 0.025  # of the requests, on either side of the percentile
_FEWEST_NEAR = 5
_MOST_PROFILES = 200
_BY_DELAY = (None, "slower", "more_load", "knock_on")  # what waiting for the loop looks like


def with_blocked_loop(comparison: Comparison, *sides: Requests) -> Comparison:
    frames = [_lags(side) for side in sides]
    lags = [frame["lag"].to_numpy() for frame in frames]
    # Without a measurement on both sides, a block may have been there all along.
    if any(np.isnan(each).mean() > _MOST_OF_IT for each in lags):
        return comparison
    lags = [np.nan_to_num(each) for each in lags]
    blocked = ratio_growth(*((lag, s.sample.duration) for lag, s in zip(lags, sides, strict=True)))
    blocker = _blocker(frames)
    if blocker is None or not blocked.size or _is_only_busier(comparison, sides, blocked.size):
        return comparison
    action, name = blocker[0], blocker[1] or "other"
    delayed = [s for s in comparison.steps if s.change_ms > 0 and s.cause in _BY_DELAY]
    was, now = (_near(comparison, side, lag) for side, lag in zip(sides, lags, strict=True))
    if now - was < _MOST_OF_IT * sum(s.change_ms for s in delayed if not is_wait(s.step)):
        return comparison
    steps = {step.step: step for step in comparison.steps}
    for step in delayed:
        if step.behind is None or steps.get(step.behind) in delayed:
            reason = "waited for the blocked event loop"
            steps[step.step] = replace(step, cause="knock_on", reason=reason, behind=name)
    lag, stack = mean_growth(lags), _stack(sides[1], name)
    own = steps.get(name, StepChange(name, 0.0))
    # A step that runs before its request is renamed is seen under the route's name.
    is_own = action == comparison.action or (blocker[1] and own.change_ms > 0 and " /" in action)
    where = "" if is_own else f" in {action or 'code outside any action'}"
    at = f", at {stack.frames[-1]}" if stack else ""
    reason = (
        f"blocked the event loop{where} (lag {show_value(lag.before)} to {show_value(lag.after)} "
        f"a request){at}"
    )
    steps[name] = replace(own, cause="blocked_loop", reason=reason, behind=None, stack=stack)
    return with_steps(comparison, list(steps.values()))


def _lags(side: Requests) -> pl.DataFrame:
    frame = load_more(
        side.reader,
        side.sample,
        lag=attribute(names.LOOP_LAG_MS),
        blocking_action=attribute(names.LOOP_BLOCKING_ACTION),
        blocking_step=attribute(names.LOOP_BLOCKING_STEP),
    )
    lag = pl.col("lag").cast(pl.Float64, strict=False)
    return frame.with_columns(lag=pl.when(lag.is_between(0, 1e12)).then(lag))


def _blocker(frames: list[pl.DataFrame]) -> tuple[str, str] | None:
    """The action and step behind most of the added lag. A starved process has no such one."""
    added = Counter[tuple[str, str]]()
    for frame, sign in zip(frames, (-1, 1), strict=True):
        totals = frame.group_by("blocking_action", "blocking_step").agg(pl.col("lag").sum())
        for action, step, lag in totals.rows():
            added[action, step] += sign * lag / len(frame)
    blocker, lag = added.most_common(1)[0]
    return blocker if None not in blocker and lag >= _MOST_OF_IT * added.total() else None


def _is_only_busier(comparison: Comparison, sides: tuple[Requests, ...], blocked: float) -> bool:
    """Whether the loop is blocked for longer only because more requests each block it as before."""
    if all(step.cause != "more_load" for step in comparison.steps):
        return False
    was, now = (np.median(np.diff(s.sample.started_us)) * s.part.share + 1 for s in sides)
    return bool(np.log(was / now) > _MOST_OF_IT * blocked)


def _near(comparison: Comparison, side: Requests, lags: Floats) -> float:
    """The mean lag of the requests around the percentile."""
    values = side.sample.metric(comparison.metric)
    order = np.argsort(values)[: max(np.count_nonzero(~np.isnan(values)), 1)]
    share = 0.5 if comparison.paired_by else comparison.percentile / 100
    rank = int(len(order) * share)
    reach = max(round(len(order) * min(_NEAR, (1 - share) / 2)), _FEWEST_NEAR)
    rows = order[max(rank - reach, 0) : rank + reach]
    # Only the lag before the first token can delay it, and that is taken as its share.
    return float(np.nanmean(lags[rows] * values[rows] / side.sample.duration[rows].clip(1e-6)))


def _stack(side: Requests, blocking_step: str) -> Stack | None:
    """What others saw holding the loop, or what the step itself was running."""
    times, traces = dict[str, float](), dict[str, list[str]]()
    for *ids, step, text in side.reader.sampled_stacks(side.part, _MOST_PROFILES).rows():
        for stack, ms in folded_stacks(text):
            _, is_blocked, running = stack.rpartition(f"{BLOCKED_BY};")
            is_code = not running.rpartition(";")[2].startswith("(")
            if is_code and (is_blocked or step == blocking_step):
                times[running] = times.get(running, 0) + ms
                traces.setdefault(running, ids)
    longest = max(times, key=lambda stack: times[stack], default=None)
    return Stack(longest.split(";"), *traces[longest]) if longest else None

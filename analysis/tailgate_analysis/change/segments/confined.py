"""Finds the segment in which a step got slower while it did not elsewhere."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_analysis.change.segments.labels import FEWEST_IN_SEGMENT, Key
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import Flags, Floats, mean_change

_SIGNIFICANCE = 0.005
_MOST_VALUES = 200  # of a key
_MOST_NAMED = 3
_ELSEWHERE = 0.2  # of the segment's rise, at most
_CUT_SHORT = 0.25  # of the time that the segment's requests take in other steps
_AS_GOOD = 0.95
_OUTLIERS = 99.9


@dataclass(frozen=True)
class Confinement:
    segment: str
    baseline_share: float
    candidate_share: float
    baseline_ms: float
    candidate_ms: float
    fit: float  # the sum of squares that the split explains


def confinement(sides: list[Sample], keys: list[Key], times: list[Floats]) -> Confinement | None:
    """`times` are each side's in the step at fault."""
    most = max(np.percentile(side, _OUTLIERS) for side in times)
    times = [np.minimum(side, most) for side in times]
    tries = sum(min(key.pairs[1]["value"].n_unique(), _MOST_VALUES) for key in keys)
    found = [each for key in keys if (each := _within(sides, key, times, _SIGNIFICANCE / tries))]
    best = max((each.fit for each in found), default=0)
    good = (each for each in found if each.fit >= _AS_GOOD * best)
    return min(good, key=lambda each: each.segment.count(","), default=None)


def _within(sides: list[Sample], key: Key, times: list[Floats], tail: float) -> Confinement | None:
    if not (values := _risen_values(key, times)):
        return None
    was, now = (
        _marked(pairs.filter(pl.col("value").is_in(values)), len(side))
        for pairs, side in zip(key.pairs, sides, strict=True)
    )
    # A label that lives for a short while must not take the blame for that while.
    first, last = np.flatnonzero(now)[[0, -1]]
    rest = ~now & (np.arange(len(now)) >= first) & (np.arange(len(now)) <= last)
    if key.origins == {"inner"}:  # or else it only says that its span ran
        rest &= _marked(key.pairs[1], len(now))
    earlier = [
        times[0][rows if rows.sum() >= FEWEST_IN_SEGMENT else slice(None)] for rows in (was, ~was)
    ]
    # A cache hit skips the step, and says nothing of where it is slow. A step that is new, such
    # as a retry, could have appeared in any request that did the rest of the work.
    is_new, others_ms = np.median(earlier[0]) == 0, sides[1].duration - times[1]
    rest &= (times[1] > 0) | is_new & (others_ms > _CUT_SHORT * np.median(others_ms[now]))
    if rest.sum() < FEWEST_IN_SEGMENT:
        return None
    inside, margin = mean_change(earlier[0], times[1][now], tail)
    outside, other_margin = mean_change(earlier[1], times[1][rest], tail)
    levels = [max(float(side.mean()), 1e-9) for side in earlier]
    # A slowdown by one factor is largest in the slowest segment, and is not confined to it.
    is_alone = outside <= _ELSEWHERE * inside * min(1, 2 * levels[1] / levels[0])
    is_most = outside * rest.sum() <= inside * now.sum() / 2
    if not (is_alone and is_most and inside - max(outside, 0) > math.hypot(margin, other_margin)):
        return None
    fit = (inside - outside) ** 2 * now.sum() * (1 - now.mean())
    shares = (
        np.average(rows, weights=side.weight) for rows, side in zip((was, now), sides, strict=True)
    )
    return Confinement(
        f"{key.name}={','.join(values)}", *map(float, (*shares, levels[0], levels[0] + inside, fit))
    )


def _risen_values(key: Key, times: list[Floats]) -> list[str]:
    """Those that rose about as much as the one whose rise weighs most; none if they are many."""
    before, after = (
        pairs.with_columns(ms=side[pairs["row"].to_numpy()])
        .group_by("value")
        .agg(pl.col("ms").mean(), count=pl.len())
        .filter(pl.col("count") >= FEWEST_IN_SEGMENT)
        for pairs, side in zip(key.pairs, times, strict=True)
    )
    rises = after.join(before, "value", "left").with_columns(
        rise=pl.col("ms") - pl.col("ms_right").fill_null(times[0].mean())
    )
    surest = pl.col("rise").get((pl.col("rise") * pl.col("count").sqrt()).arg_max())
    risen = rises.filter(pl.col("rise") > 0, pl.col("rise") >= surest / 2) if len(rises) else rises
    return sorted(risen["value"]) if len(risen) <= _MOST_NAMED else []


def _marked(pairs: pl.DataFrame, count: int) -> Flags:
    return np.bincount(pairs["row"].to_numpy(), minlength=count) > 0

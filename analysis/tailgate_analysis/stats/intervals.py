"""Intervals that allow for requests being correlated.

Neighbouring requests share queues and slow spells, so they tell less than as many independent
ones would. How much less is read from how the tail's share differs between consecutive sections
of the window. The exact binomial bounds are then taken for that smaller, effective, sample.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import NormalDist

import numpy as np
import scipy

from tailgate_analysis.stats.arrays import Flags, Floats
from tailgate_analysis.stats.percentiles import Bins, Distribution
from tailgate_analysis.stats.sections import SECTIONS, surplus_variance

TAIL = 0.025  # the chance left on each side
Z = NormalDist().inv_cdf(1 - TAIL)

_FEWEST_SECTIONS = 4
# A tail four times as wide has more episodes, so it shows correlation that the tail's own few hide.
_WIDER_TAIL = 4
# A window that missed the rare long episode looks both faster and steadier than the truth, so the
# upper bound is widened by this over the number of episodes. benchmarks/calibration.py checks it.
_UNSEEN_EPISODES = 6
_USUAL_SCALES = (1, 5, 10, 100)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None  # None while too few requests leave this side unbounded
    high: float | None
    count: int
    effective_count: float
    inflation: float = 1  # of the variance, by correlation
    upper_count: float | None = None  # the effective count of the upper bound, if that is fewer


@dataclass(frozen=True)
class _Correlation:
    most: float  # the effective count if requests were independent
    inflation: float  # of the variance
    freedom: float  # the degrees of freedom behind that figure

    def effective_count(self, tail: float, samples: int = 1, unseen: float = 1) -> float:
        student = (
            scipy.special.stdtrit(self.freedom * samples, tail) / scipy.special.ndtri(tail)
        ) ** 2
        return max(self.most / max(self.inflation * unseen * float(student), 1), 1)


def percentile_estimate(
    distribution: Distribution,
    percent: float,
    levels: Sequence[int] = (),
    tail: float = TAIL,
    samples: int = 1,
    least_inflation: float = 0,
) -> Estimate:
    """`levels` are rows at which the level changed; `samples` such estimates will be combined."""
    share, count = percent / 100, distribution.count
    value = distribution.quantile(share)
    if share == 1:  # a maximum is a statement about what was seen, and nothing more
        return Estimate(value, value, value, count, count)
    wider = distribution.quantile(min(share, max(1 - _WIDER_TAIL * (1 - share), 0.5)))
    correlation = max(
        (_correlation(distribution.values > cut, distribution, levels) for cut in (value, wider)),
        key=lambda found: found.inflation,
    )
    correlation = replace(correlation, inflation=max(correlation.inflation, least_inflation))
    episodes = correlation.most * (1 - share) / max(correlation.inflation - 1, 1e-9)
    below = correlation.effective_count(tail, samples)
    above = correlation.effective_count(tail, samples, 1 + _UNSEEN_EPISODES / episodes)
    low, high = _quantile_bounds(distribution, share, (correlation.most, below, above), tail)
    return Estimate(value, low, high, count, below, correlation.inflation, above)


def part_estimate(part: Distribution, percent: float, of: Estimate) -> Estimate:
    """The percentile of some of the requests behind an estimate, with the same allowances.

    Estimating the correlation again would let chance give nearly the same requests two intervals.
    """
    share, count = percent / 100, part.count
    value = part.quantile(share)
    if share == 1:
        return Estimate(value, value, value, count, count)
    most = part.most
    below, above = (
        min(max(size * count / of.count, 1), most)
        for size in (of.effective_count, of.upper_count or of.effective_count)
    )
    low, high = _quantile_bounds(part, share, (most, below, above), TAIL)
    return Estimate(value, low, high, count, below, of.inflation, above)


def _quantile_bounds(
    distribution: Distribution, share: float, sizes: tuple[float, float, float], tail: float
) -> tuple[float | None, float | None]:
    """`sizes` are the effective counts: without correlation, and for each bound."""
    most, below, above = sizes
    low = scipy.special.betaincinv(below * share, below * (1 - share) + 1, tail)
    high = scipy.special.betaincinv(above * share + 1, above * (1 - share), 1 - tail)
    least = distribution.quantile(low)
    if distribution.bins:
        least = distribution.bins.least(least)
    return (
        least if most >= fewest_for(1 - share, tail) else None,
        distribution.quantile(high) if most >= fewest_for(share, tail) else None,
    )


def fewest_for(share: float, tail: float = TAIL) -> int:
    """How many requests it takes for the slowest to be an upper bound on a quantile."""
    return math.ceil(math.log(tail) / math.log(share))


def rate_estimate(
    happened: Flags,
    weights: Floats | None,
    levels: Sequence[int] = (),
    tail: float = TAIL,
    bins: Bins | None = None,
) -> Estimate:
    rows = Distribution(happened.astype(np.float64), weights, bins)
    rate = float(np.average(happened, weights=weights))
    size = _correlation(happened, rows, levels).effective_count(tail)
    return Estimate(rate, *_binomial_bounds(rate, size, tail), rows.count, size)


def share_estimate(share: float, of: Estimate) -> Estimate:
    """A share of the requests behind a percentile's estimate, with the same allowances."""
    low, _ = _binomial_bounds(share, of.effective_count, TAIL)
    _, high = _binomial_bounds(share, of.upper_count or of.effective_count, TAIL)
    return replace(of, value=share, low=low, high=high)


def _binomial_bounds(rate: float, size: float, tail: float) -> tuple[float, float]:
    hits, misses = size * rate, size * (1 - rate)
    low = float(scipy.special.betaincinv(hits, misses + 1, tail)) if hits else 0.0
    high = float(scipy.special.betaincinv(hits + 1, misses, 1 - tail)) if misses else 1.0
    return low, high


def mean_estimate(
    values: Floats,
    weights: Floats | None = None,
    levels: Sequence[int] = (),
    floor: float = 0,
    times: float = 1,
    tail: float = TAIL,
    bins: Bins | None = None,
) -> Estimate:
    """The mean of at least one score, none NaN, in the order in which they occurred.

    Each bound allows for one more score at that end of the scale, so a few equal scores prove
    little. This is Gaffke's bound, with a beta distribution fitted to its moments; on scores of
    0 and 1 it is the exact binomial one. The scale is the smallest usual one that holds the
    scores and `floor`. `times` gives the bounds that so many times as many would have.
    """
    bottom, top = _scale(min(float(values.min()), floor), max(float(values.max()), floor))
    shares = (values - bottom) / (top - bottom)
    mean = float(np.average(shares, weights=weights))
    spread = float(np.average(np.square(shares - mean), weights=weights))
    # Without the first, equal scores are exactly 0, and rounding cannot pass for correlation.
    rows = Distribution(values, weights, bins)
    correlation = _correlation(shares - shares[0], rows, levels, spread)
    size = correlation.effective_count(tail) * times
    return Estimate(
        float(values[0] + np.average(values - values[0], weights=weights)),
        bottom + (top - bottom) * _lowest_mean(mean, spread, size, tail),
        top - (top - bottom) * _lowest_mean(1 - mean, spread, size, tail),
        rows.count,
        size,
        correlation.inflation,
    )


def _scale(least: float, most: float) -> tuple[float, float]:
    def end(reach: float) -> float:
        usual = next((end for end in _USUAL_SCALES if reach <= end), None)
        return usual or 10.0 ** math.ceil(math.log10(reach))

    return -end(-least) if least < 0 else 0, end(most)


def _lowest_mean(mean: float, spread: float, size: float, tail: float) -> float:
    """For `size` independent values from 0 to 1, whose variance is `spread`."""
    if mean < 1e-12:
        return 0.0
    kept = size / (size + 1)
    centre, variance = kept * mean, kept * (spread + mean**2 / (size + 1)) / (size + 2)
    strength = centre * (1 - centre) / variance - 1
    fitted = scipy.special.betaincinv(centre * strength, (1 - centre) * strength, tail)
    return float(min(fitted, mean * tail ** (1 / size)))  # the latter is exact for equal values


def _correlation(
    happened: Flags | Floats,
    rows: Distribution,
    levels: Sequence[int],
    spread: float | None = None,
) -> _Correlation:
    """`spread` is the variance of one value, unless the values are flags."""
    count, weights, most = len(happened), rows.weights, rows.most
    total = count if weights is None else float(weights.sum())
    counted = happened if weights is None else happened * weights
    each = np.broadcast_to(1.0, count) if weights is None else weights
    rate, variances, freedoms = float(counted.sum() / total), [], []
    for first, last in pairwise(sorted({0, *levels, count})):
        size = rows.bins.counts[first:last].sum() if rows.bins else last - first
        sections = max(round(SECTIONS * size / rows.count), _FEWEST_SECTIONS)
        if size < 2 * sections:
            continue
        starts = np.arange(sections) * (last - first) // sections
        if rows.bins and len(starts := rows.bins[first:last].cuts(sections)) < 2:
            continue
        hits, sizes = (
            np.add.reduceat(series[first:last], starts, dtype=np.float64)
            for series in (counted, each)
        )
        variances.append(surplus_variance(hits, sizes) / total**2)
        freedoms.append(len(starts) - 1)
    if rows.bins and not variances and 0 < rate < 1:  # one interval says nothing of correlation
        return _Correlation(most, most, SECTIONS)
    if not (variance := sum(variances)) > 1e-30:
        return _Correlation(most, 0, SECTIONS)
    freedom = variance**2 / (np.square(variances) / freedoms).sum()  # Satterthwaite's
    spread = rate * (1 - rate) if spread is None else spread
    return _Correlation(most, float(variance * most / spread), float(freedom))

"""95% intervals that allow for requests being correlated.

Neighbouring requests share queues and slow spells, so they tell less than as many independent
ones would. How much less is read from how the tail's share differs between consecutive sections
of the window. The exact binomial bounds are then taken for that smaller, effective, sample.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tailgate_analysis.percentiles import Distribution
from tailgate_analysis.sample import Flags, Floats

TAIL = 0.025
Z = float(special.ndtri(1 - TAIL))
_SECTIONS = 10


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None  # None while too few requests leave this side unbounded
    high: float | None
    count: int
    effective_count: float


def percentile_estimate(distribution: Distribution, percent: float) -> Estimate:
    share, count = percent / 100, len(distribution)
    value = distribution.quantile(share)
    if share == 1:  # a maximum is a statement about what was seen, and nothing more
        return Estimate(value, value, value, count, count)
    size = effective_count(distribution.values > value, distribution.weights)
    low = distribution.quantile(special.betaincinv(size * share, size * (1 - share) + 1, TAIL))
    high = distribution.quantile(special.betaincinv(size * share + 1, size * (1 - share), 1 - TAIL))
    return Estimate(
        value,
        low if (1 - share) ** size <= TAIL else None,
        high if share**size <= TAIL else None,
        count,
        size,
    )


def rate_estimate(happened: Flags, weights: Floats | None) -> Estimate:
    rate, size = float(np.average(happened, weights=weights)), effective_count(happened, weights)
    hits, misses = size * rate, size * (1 - rate)
    low = float(special.betaincinv(hits, misses + 1, TAIL)) if hits else 0.0
    high = float(special.betaincinv(hits + 1, misses, 1 - TAIL)) if misses else 1.0
    return Estimate(rate, low, high, len(happened), size)


def effective_count(happened: Flags, weights: Floats | None) -> float:
    """How many independent requests would pin down the rate of `happened` as well as these do."""
    count = len(happened)
    most = count if weights is None else float(weights.sum() ** 2 / np.square(weights).sum())
    if count < 2 * _SECTIONS:
        return most
    starts = np.arange(_SECTIONS) * count // _SECTIONS
    if weights is None:
        hits, sizes = np.add.reduceat(happened, starts, dtype=int), np.diff(starts, append=count)
    else:
        hits, sizes = np.add.reduceat(happened * weights, starts), np.add.reduceat(weights, starts)
    rate = hits.sum() / sizes.sum()
    variance = np.square(hits - rate * sizes).sum() / sizes.sum() ** 2 * _SECTIONS / (_SECTIONS - 1)
    # That variance rests on few sections, so it is widened as Student's t widens a normal interval.
    variance *= (special.stdtrit(_SECTIONS - 1, 1 - TAIL) / Z) ** 2
    return min(most, float(rate * (1 - rate) / variance)) if variance > 0 else most

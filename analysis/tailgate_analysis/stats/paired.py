"""Tests on paired differences of log times, which are given in the order in which they occurred."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from tailgate_analysis.stats.arrays import Floats, Ints
from tailgate_analysis.stats.intervals import Estimate
from tailgate_analysis.stats.sections import SECTIONS, section_sums, surplus_variance

FEWEST_PAIRS = 5

_TRIMMED = 0.1  # at each end, so that a stall or two decide nothing
_MOST_CORRELATION = 0.9
_FAR = 4  # standard deviations
_MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Outliers:
    """The cases that moved far more than the rest."""

    changes: dict[int, float]  # of the slower ones, the worst first
    net: float  # what they add to the mean ratio, less what the faster ones take from it
    chance: float  # of so many more slower ones than faster ones, were nothing changed
    repeated: list[int]  # those whose repeats rule out chance


def paired_estimate(differences: Floats, cases: Ints, tail: float) -> Estimate:
    """The trimmed mean, with Tukey and McLaughlin's interval. `cases` count from 0.

    Pairs that are close in time, or of one case, may be correlated, so the widest error is taken.
    """
    count = len(differences)
    cut, ordered = int(count * _TRIMMED), np.sort(differences)
    kept = ordered[cut : count - cut]
    value = float(kept.mean())
    if count < FEWEST_PAIRS:
        return Estimate(value, None, None, count, count)
    spread = np.clip(differences, kept[0], kept[-1])
    spread -= spread.mean()
    squares = float(spread @ spread)
    serial = min(max(float(spread[1:] @ spread[:-1]) / (squares or 1), 0), _MOST_CORRELATION)
    variances = [(squares * count / (count - 1) * (1 + serial) / (1 - serial), len(kept) - 1)]
    if count >= FEWEST_PAIRS * SECTIONS:
        sums = section_sums(spread), section_sums(np.ones(count))
        variances.append((surplus_variance(*sums), SECTIONS - 1))
    sizes = np.bincount(cases).astype(np.float64)
    if FEWEST_PAIRS <= len(sizes) < count:
        by_case = np.bincount(cases, spread).astype(np.float64)
        variances.append((surplus_variance(by_case, sizes), len(sizes) - 1))
    margin = max(
        -float(scipy.special.stdtrit(freedom, tail)) * math.sqrt(variance) / len(kept)
        for variance, freedom in variances
    )
    return Estimate(value, value - margin, value + margin, count, count)


def outlying_cases(differences: Floats, cases: Ints, least: float, tail: float) -> Outliers:
    """Those whose median difference is at least `least`, and far beyond the noise."""
    centre = float(np.median(differences))
    noise = _MAD_TO_SD * float(np.median(np.abs(differences - centre)))
    beyond = differences - np.clip(differences, min(centre, 0), max(centre, 0))
    sizes = np.bincount(cases)
    ordered, starts = beyond[np.lexsort((beyond, cases))], sizes.cumsum() - sizes
    # Of two middle values the one nearer to no change counts, so one stall in two is no outlier.
    lower, upper = ordered[starts + (sizes - 1) // 2], ordered[starts + sizes // 2]
    limits = np.maximum(least, _FAR * noise / np.sqrt(sizes))
    is_slower, is_faster = lower > limits, upper < -limits
    slower = sorted(np.flatnonzero(is_slower).tolist(), key=lambda case: -lower[case])
    others = np.sort(np.abs(beyond[~is_slower[cases]]))

    def chance_of_repeats(case: int) -> float:
        as_far = len(others) - np.searchsorted(others, limits[case])
        own = ordered[starts[case] : starts[case] + sizes[case]]
        share = (as_far + 1) / (len(others) + 1) / 2
        return _at_least(int((own > limits[case]).sum()), len(own), float(share))

    return Outliers(
        {case: float(lower[case]) + max(centre, 0) for case in slower},
        float(np.expm1(lower[is_slower]).sum() - np.expm1(-upper[is_faster]).sum()) / len(sizes),
        _at_least(len(slower), len(slower) + int(is_faster.sum()), 0.5),
        [case for case in slower if chance_of_repeats(case) * len(sizes) <= tail],
    )


def _at_least(hits: int, tries: int, chance: float) -> float:
    return float(scipy.special.bdtrc(hits - 1, tries, chance)) if hits else 1.0

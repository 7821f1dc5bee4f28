"""Batch means: errors read from how consecutive sections of a series differ, which holds when
neighbouring values are correlated."""

import math

import numpy as np
import scipy

from tailgate_analysis.stats.arrays import Flags, Floats

SECTIONS = 12


def section_sums(values: Floats | Flags, sections: int = SECTIONS) -> Floats:
    starts = np.arange(sections) * len(values) // sections
    return np.add.reduceat(values, starts, dtype=np.float64)


def surplus_variance(above: Floats, below: Floats) -> float:
    """From each section's two sums: the variance of their ratio, times the lower total squared."""
    surplus = above - below * above.sum() / below.sum()
    return float(np.square(surplus).sum() * len(above) / (len(above) - 1))


def mean_change(before: Floats, after: Floats, tail: float) -> tuple[float, float]:
    """The change of the mean, and the margin that it exceeds by chance with probability `tail`."""
    sections = min(SECTIONS, len(before), len(after))
    if sections < 2:
        return 0, math.inf
    (few, of_few), (many, of_many) = sorted(
        (len(side), _long_run_variance(side, sections)) for side in (before, after)
    )
    # The shorter side may lie within one slow spell, so it is taken as no steadier than the other.
    error = math.sqrt(max(of_few, of_many) / few + of_many / many)
    return float(after.mean() - before.mean()), -scipy.special.stdtrit(sections - 1, tail) * error


def _long_run_variance(values: Floats, sections: int) -> float:
    sums = section_sums(values, sections), section_sums(np.ones(len(values)), sections)
    return max(surplus_variance(*sums) / len(values), float(values.var()))

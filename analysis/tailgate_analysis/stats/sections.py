"""Batch means: errors read from how consecutive sections of a series differ, which holds when
neighbouring values are correlated."""

import numpy as np

from tailgate_analysis.stats.arrays import Flags, Floats

SECTIONS = 12


def section_sums(values: Floats | Flags, sections: int = SECTIONS) -> Floats:
    starts = np.arange(sections) * len(values) // sections
    return np.add.reduceat(values, starts, dtype=np.float64)


def surplus_variance(above: Floats, below: Floats) -> float:
    """From each section's two sums: the variance of their ratio, times the lower total squared."""
    surplus = above - below * above.sum() / below.sum()
    return float(np.square(surplus).sum() * len(above) / (len(above) - 1))

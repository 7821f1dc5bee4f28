"""Fits that a few stalls do not tilt."""

import numpy as np

from tailgate_analysis.stats.arrays import Floats
from tailgate_analysis.stats.sections import SECTIONS


def median_fit(terms: Floats, values: Floats, rounds: int, least_error: float) -> Floats:
    """Least absolute deviations, by reweighted least squares."""
    weights = np.ones(len(values))
    for _ in range(rounds):
        fitted = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        weights = np.abs(values - terms @ fitted).clip(least_error) ** -0.5
    return np.asarray(fitted, np.float64)


def rank_correlation(first: Floats, second: Floats) -> float:
    """Of ranks, so that a few outliers do not decide."""
    if len(first) < SECTIONS or np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0
    ranks = [np.searchsorted(np.sort(values), values) for values in (first, second)]
    return float(np.corrcoef(np.array(ranks, float))[0, 1])

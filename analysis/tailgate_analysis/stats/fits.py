"""Fits that a few stalls do not tilt."""

import numpy as np

from tailgate_analysis.stats.arrays import Floats


def median_fit(terms: Floats, values: Floats, rounds: int, least_error: float) -> Floats:
    """Least absolute deviations, by reweighted least squares."""
    weights = np.ones(len(values))
    for _ in range(rounds):
        fitted = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        weights = np.abs(values - terms @ fitted).clip(least_error) ** -0.5
    return np.asarray(fitted, np.float64)

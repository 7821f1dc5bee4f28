"""Exact nearest-rank percentiles, weighted where sampling weights differ."""

import math
from functools import cached_property

import numpy as np

from tailgate_analysis.stats.arrays import Floats

HEADLINE_PERCENTILES = (50.0, 95.0, 99.0)

_ROUNDING = 1e-12  # 0.95 * 100 must be rank 95, though in floating point it is a little more


class Distribution:
    """Values in the order in which they occurred. NaNs are left out."""

    def __init__(self, values: Floats, weights: Floats | None = None) -> None:
        known = ~np.isnan(values)
        whole = bool(known.all())
        self.values = values if whole else values[known]
        self.weights = weights if whole or weights is None else weights[known]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Distribution":
        return Distribution(self.values[rows], None if self.weights is None else self.weights[rows])

    def quantile(self, share: float) -> float:
        """The smallest value with at least `share` of the weight at or below it."""
        return float(self._sorted[0][self.rank(share)])

    def rank(self, share: float) -> int:
        cumulative = self._sorted[1]
        share *= 1 - _ROUNDING
        if cumulative is None:
            rank = math.ceil(share * len(self)) - 1
        else:
            rank = int(np.searchsorted(cumulative, share * cumulative[-1]))
        return min(max(rank, 0), len(self) - 1)

    def at_rank(self, rank: int) -> float:
        return float(self._sorted[0][rank])

    def share_above(self, limit: float) -> float:
        return float(np.average(self.values > limit, weights=self.weights))

    @cached_property
    def _sorted(self) -> tuple[Floats, Floats | None]:
        if self.weights is None:
            return np.sort(self.values), None
        order = np.argsort(self.values)
        return self.values[order], np.cumsum(self.weights[order])


def percentile(values: Floats, percent: float, weights: Floats | None = None) -> float | None:
    distribution = Distribution(values, weights)
    return distribution.quantile(percent / 100) if len(distribution) else None

"""Exact nearest-rank percentiles, weighted where sampling weights differ."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailgate_analysis.stats.arrays import Flags, Floats, Ints

HEADLINE_PERCENTILES = (50.0, 95.0, 99.0)

_ROUNDING = 1e-12  # 0.95 * 100 must be rank 95, though in floating point it is a little more


@dataclass(frozen=True)
class Bins:
    """Rows of histograms, whose value is the upper edge of a bucket."""

    counts: Ints  # how many requests each stands for
    intervals: Ints  # rising; within one interval of time their order is unknown
    edges: Floats

    def __getitem__(self, rows: slice | Flags | Ints) -> "Bins":
        return Bins(self.counts[rows], self.intervals[rows], self.edges)

    def cuts(self, parts: int) -> Ints:
        """The first rows of up to so many runs of whole intervals, with about equal counts."""
        starts = np.flatnonzero(np.diff(self.intervals, prepend=-np.inf))
        sizes = np.add.reduceat(self.counts, starts)
        part = (sizes.cumsum() - sizes / 2) * parts // sizes.sum()
        return starts.compress(np.diff(part, prepend=-1) > 0)

    def least(self, value: float) -> float:
        """The smallest value in the bucket of this one."""
        bucket = np.searchsorted(self.edges, value)
        return float(np.nextafter(self.edges[bucket - 1], np.inf)) if bucket else value


class Distribution:
    """Values in the order in which they occurred. NaNs are left out.

    With `bins`, a weight is that of all the requests in its row.
    """

    def __init__(
        self, values: Floats, weights: Floats | None = None, bins: Bins | None = None
    ) -> None:
        known = ~np.isnan(values)
        whole = bool(known.all())
        self.values = values if whole else values[known]
        self.weights = weights if whole or weights is None else weights[known]
        self.bins = bins if whole or bins is None else bins[known]

    def __len__(self) -> int:
        """Its rows."""
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Distribution":
        weights = None if self.weights is None else self.weights[rows]
        return Distribution(self.values[rows], weights, self.bins and self.bins[rows])

    @property
    def count(self) -> int:
        """Its requests."""
        return int(self.bins.counts.sum()) if self.bins else len(self)

    @property
    def most(self) -> float:
        """The effective count, if requests were independent."""
        if self.weights is None:
            return len(self)
        squares = np.square(self.weights) / (self.bins.counts if self.bins else 1)
        return float(self.weights.sum() ** 2 / squares.sum())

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

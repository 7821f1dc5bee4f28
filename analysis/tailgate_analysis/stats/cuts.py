"""Finds a sharp rise in the density of durations, as a tail sampler leaves at its threshold.

Around a candidate, a smooth curve with a step is fitted to the histogram of log durations. A
second mode rises gradually, so a ramp fits it better. A pile-up at a timeout is too narrow.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from tailgate_analysis.stats.arrays import Floats
from tailgate_analysis.stats.fits import rank_correlation

FEWEST_FOR_CUT = 100

_GRID = 0.01  # of log durations, like the reaches
_SEARCH_REACHES = (0.04, 0.15)
_CANDIDATES = 3  # at each reach
_NARROWEST, _WIDEST = 0.03, 0.5
_FEWEST_BELOW, _FEWEST_ABOVE = 8, 30
_MOST_FITTED = 1500  # more would show every way in which a real curve is no parabola
_BINS = 48
_PLACES = (np.arange(_BINS) + 0.5) * 2 / _BINS - 1
_RAMPS = [(centre, width) for centre in (-0.1, 0, 0.1, 0.2) for width in (0.09, 0.18)]
_LEAST_RISE = 1.7
_LEAST_THINNED = 0.2  # of the requests; no one sets a threshold below nearly all of them
_LEAST_GAIN = 13  # of deviance, over a curve with no step
_LEAST_SHARPNESS = 2  # likewise, over the best ramp
_WORST_FIT = 1.8 * _BINS
_NEAREST = 40
_MOST_CORRELATION = 0.9  # between neighbours in time


@dataclass(frozen=True)
class Cut:
    below: float  # the durations on either side of it
    above: float
    rise: float  # the factor by which the density jumps


def find_cut(durations: Floats) -> Cut | None:
    """`durations` are in the order of their starts."""
    logs = np.sort(np.log(durations[durations > 0]))
    if len(logs) < FEWEST_FOR_CUT:
        return None
    # Behind a backlog, the histogram shows only how long the backlog stayed at each length.
    if rank_correlation(durations[1:], durations[:-1]) > _MOST_CORRELATION:
        return None
    edges = dict.fromkeys(edge for reach in _SEARCH_REACHES for edge in _edges(logs, reach))
    fits = [(*fit, edge) for edge in edges if (fit := _step_at(logs, edge))]
    if not fits:
        return None
    _, rise, edge = max(fits)
    return Cut(math.exp(logs[edge - 1]), math.exp(logs[edge]), rise)


def lacks_cut(durations: Floats, threshold: float, rise: float) -> bool:
    """Whether the durations nearest to `threshold` rule out even half of such a rise there."""
    offsets = np.log(durations[durations > 0] / threshold)
    nearest = offsets[np.argsort(np.abs(offsets))[:_NEAREST]]
    nearest = nearest[np.abs(nearest) < _SEARCH_REACHES[-1]]
    chance = scipy.special.bdtr(int((nearest > 0).sum()), len(nearest), rise / (rise + 2))
    return bool(len(nearest) and chance < 1e-4)


def _edges(logs: Floats, reach: float) -> list[int]:
    """The first rows after the steepest rises."""
    grid = np.arange(logs[0], logs[-1], _GRID)
    first, middle, last = (np.searchsorted(logs, grid + by) for by in (-reach, 0, reach))
    below, above = middle - first, last - middle
    steepness = np.where(above > 1.3 * below, np.sqrt(above) - np.sqrt(below), 0)
    edges: list[int] = []
    while len(edges) < _CANDIDATES and steepness.any():
        best = int(steepness.argmax())
        steepness[np.abs(grid - grid[best]) < reach] = 0
        rows = np.arange(first[best], last[best])
        sparse, dense = (below[best] + 1) / reach, (above[best] + 1) / reach
        likelihood = (dense - sparse) * logs[rows] - rows * math.log(dense / sparse)
        edges.append(int(rows[likelihood.argmax()]))
    return edges


def _step_at(logs: Floats, edge: int) -> tuple[float, float] | None:
    """What a step there gains, and its rise, if it is the best account of the histogram."""
    at = logs[edge] - 1e-9
    reach = min(logs[edge + (len(logs) - edge) * 4 // 5] - at, _WIDEST)
    if reach < _NARROWEST or _is_pile_up(logs - at, edge):
        return None
    counts = np.histogram(logs, _BINS, (at - reach, at + reach))[0].astype(np.float64)
    if counts[_PLACES < 0].sum() < _FEWEST_BELOW or counts[_PLACES > 0].sum() < _FEWEST_ABOVE:
        return None
    counts *= min(_MOST_FITTED / counts.sum(), 1)
    deviance, step = _fit(counts, (_PLACES > 0).astype(np.float64))
    if deviance > _WORST_FIT or step < math.log(_LEAST_RISE):
        return None
    if edge * math.exp(step) < _LEAST_THINNED * len(logs):
        return None
    gain = _fit(counts, _PLACES**3)[0] - deviance
    ramps = (scipy.special.expit((_PLACES - centre) / width) for centre, width in _RAMPS)
    if gain < _LEAST_GAIN or min(_fit(counts, r)[0] for r in ramps) < deviance + _LEAST_SHARPNESS:
        return None
    return gain, math.exp(step)


def _is_pile_up(offsets: Floats, edge: int) -> bool:
    """What follows the edge is far narrower than what precedes it, or a spike on a longer tail."""
    before = offsets[np.searchsorted(offsets, -1) : edge]
    if not len(before):
        return True
    half, most = np.quantile(offsets[edge:], [0.5, 0.9])
    width = half / -np.median(before)
    return bool(width < 0.06 or (width < 0.2 and most > 5.5 * half))  # 3.3 in an exponential tail


def _fit(counts: Floats, shape: Floats) -> tuple[float, float]:
    """A Poisson regression on a parabola and `shape`: its deviance, and that shape's factor."""
    design = np.column_stack([np.ones(_BINS), _PLACES, _PLACES**2, shape])
    fitted = counts + 0.5
    for _ in range(12):
        root = np.sqrt(fitted)
        working = np.log(fitted) + counts / fitted - 1
        factors = np.linalg.lstsq(design * root[:, None], working * root)[0]
        fitted = np.exp(np.clip(design @ factors, -20, 20))
    return 2 * float(scipy.special.kl_div(counts, fitted).sum()), float(factors[-1])

"""Tells a queue that keeps growing from one that is merely long."""

import math

import numpy as np

from tailgate_analysis.stats.arrays import Floats

_FEWEST = 12
_MOST_RANKED = 2_000
_LEAST_GROWTH = 1.5


def backlog_grows(durations_ms: Floats, rate: float) -> bool:
    """Whether requests, in the order of sending, took ever longer through the whole run.

    By Little's law the rise in latency, times the rate, is the rise in the backlog. A queue that
    just keeps up wanders by about the root of the number of requests, so the rise must exceed that.
    """
    count = len(durations_ms)
    if count < _FEWEST:
        return False
    durations = durations_ms[:: math.ceil(count / _MOST_RANKED)]
    first, second, third, last = (np.median(part) for part in np.array_split(durations, 4))
    rise = last - first
    is_large = rise / 1000 * rate > math.sqrt(count) and last > _LEAST_GROWTH * first
    # One stall raises a single quarter.
    if not (is_large and last > second and third - first > rise / 4):
        return False
    ranks = durations.argsort(kind="stable").argsort()
    trend = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]
    return bool(trend > max(0.6, 3 / math.sqrt(len(ranks))))

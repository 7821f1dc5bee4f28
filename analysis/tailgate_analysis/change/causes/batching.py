"""Whether tokens take longer only because more requests share the engine's batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tailgate_analysis.change.causes.growth import Growth, ratio_growth
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import Floats, rank_correlation
from tailgate_analysis.text import show_value

_FOLLOWS_BATCH = 0.3  # the correlation of time per token with the number running
_FEWEST = 30
_UNEXPLAINED = 1 / 3


@dataclass(frozen=True)
class Batch:
    per_token: Growth
    running: tuple[float, float]  # on average, the request itself included
    unexplained: float  # the logarithm of the growth per token at the same number running

    @property
    def explains(self) -> bool:
        return abs(self.unexplained) < _UNEXPLAINED * self.per_token.size

    @property
    def figures(self) -> str:
        return f"({show_value(self.per_token.before)} to {show_value(self.per_token.after)})"

    @property
    def reason(self) -> str:
        was, now = self.running
        running = f"{was:.3g} to {now:.3g} running"
        return f"took longer per token {self.figures} in a fuller batch ({running})"


def running_beside(part: Sample, whole: Sample) -> Floats:
    """How many of `whole` were generating, on average, while each of `part` was."""
    origin = int(whole.started_us[0])
    first, last = _generating(part, origin)
    total = np.zeros(len(part))
    for moments, sign in zip(_generating(whole, origin), (1, -1), strict=True):
        # The area under a count of moments, up to t, is the sum of t less each earlier moment.
        order = np.argsort(moments)
        times, weight = moments[order], whole.weight[order]
        counts, sums = (np.append(0, each.cumsum()) for each in (weight, weight * times))
        for until, side in ((last, 1), (first, -1)):
            earlier = np.searchsorted(times, until)
            total += sign * side * (counts[earlier] * until - sums[earlier])
    return total / (last - first)


def _generating(sample: Sample, origin_us: int) -> tuple[Floats, Floats]:
    """From its first token to its last, in ms; without those, the whole request."""
    began = (sample.started_us - origin_us) / 1000
    first = began + np.nan_to_num(sample.ttft)
    last = np.fmin(first + sample.time_per_token * sample.output_tokens, began + sample.duration)
    return first, np.maximum(last, first + 1)


def batch_of(
    running: Sequence[Floats], walls: Sequence[Floats], tokens: Sequence[Floats]
) -> Batch | None:
    """None unless the time per token grew, and follows the number running within a side."""
    ran = [each > 0 for each in tokens]
    counts = [each[rows] for each, rows in zip(running, ran, strict=True)]
    sums = [(w[rows], t[rows]) for w, t, rows in zip(walls, tokens, ran, strict=True)]
    times, per_token = [wall / count for wall, count in sums], ratio_growth(*sums)
    if min(map(len, counts)) < _FEWEST or not 0 < per_token.size < math.inf:
        return None
    if max(map(rank_correlation, counts, times)) < _FOLLOWS_BATCH:
        return None
    was, now = (float(each.mean()) for each in counts)
    return Batch(per_token, (was, now), _growth_at_same_count(counts, times))


def _growth_at_same_count(counts: list[Floats], times: list[Floats]) -> float:
    """By parallel lines through the two sides, over the counts that both saw if there are any."""
    lows, highs = np.transpose([np.quantile(each, [0.02, 0.98]) for each in counts])
    shared = [(each >= lows.max() - 1e-6) & (each <= highs.min() + 1e-6) for each in counts]
    if min(rows.sum() for rows in shared) >= _FEWEST:
        counts, times = ([v[r] for v, r in zip(s, shared, strict=True)] for s in (counts, times))
    times = [np.minimum(each, np.quantile(each, 0.99)) for each in times]  # stalls
    x, y = (np.concatenate([each - each.mean() for each in s]) for s in (counts, times))
    slope = float(x @ y / max(x @ x, 1e-6))
    expected = times[0].mean() + slope * (counts[1].mean() - counts[0].mean())
    return math.log(times[1].mean() / expected) if expected > 0 else math.inf

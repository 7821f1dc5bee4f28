"""Finds where series of requests change their level, abruptly or gradually.

Requests are cut into blocks, and each block's percentile or mean is replaced by the normal score
of its rank, so that no single burst can weigh much. The stretch that stands out most from the
rest is a change if it passes a threshold that allows for every stretch and signal tried, and for
the correlation left between blocks. The search then repeats in each part.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import scipy

from tailgate_analysis.stats.arrays import Floats, Ints
from tailgate_analysis.stats.percentiles import Distribution

_FALSE_ALARMS = 0.01
_SMALLEST_BLOCK = 10
_MOST_BLOCKS = 500
_FEWEST_BLOCKS = 12
_SHORTEST_STRETCH = 3  # blocks
_MOST_SHIFTS = 24
_GRID = 100
_TRIES_PER_BLOCK = 10  # about how many independent stretches each block adds
_MOST_CORRELATION = 0.9
_RAMP_EVIDENCE = 12  # in units of the noise variance, by which a ramp must beat steps


@dataclass(frozen=True)
class Signal:
    values: Floats  # one for each request, none NaN
    percent: float | None  # a block is described by this percentile, or else by its mean


@dataclass(frozen=True, order=True)
class Shift:
    """The level moves from row `first` to row `last`, which are equal if it jumps."""

    first: int
    last: int
    leeway: int  # in rows, about how far off that may be

    @property
    def old_level_until(self) -> int:
        """A ramp may fill the window, so its first and last fifths stand in for the levels."""
        return self.first + (self.last - self.first) // 5

    @property
    def new_level_from(self) -> int:
        return self.last - (self.last - self.first) // 5


def find_shifts(signals: Sequence[Signal], false_alarms: float = _FALSE_ALARMS) -> list[Shift]:
    """On steady series, it finds something with a chance of `false_alarms` or less."""
    count = len(signals[0].values)
    size = max(_SMALLEST_BLOCK, round(math.sqrt(count) / 1.5), math.ceil(count / _MOST_BLOCKS))
    if count // size < _FEWEST_BLOCKS:
        return []
    blocks = np.array([_blocks(signal, size) for signal in signals])
    # The rows left over are the oldest, so that the newest requests are always looked at.
    shifts = []
    for signal, parts, leeway in _changes(blocks, false_alarms):
        for before, after in pairwise(parts * size + count % size):
            first, last = int(before[1]), int(after[0])
            if first == last:
                reach = round(max(leeway, 1.5) * size)
                first = last = _exact_row(signals[signal].values, before[0], first, after[1], reach)
            shifts.append(Shift(first, last, round(max(leeway, 0.5) * size)))
    return sorted(shifts)


def shifts_in(rows: Distribution, percent: float | None) -> list[Shift]:
    """As `find_shifts`. In histograms a change is placed between two intervals of time."""
    if not rows.bins:
        return find_shifts([Signal(rows.values, percent)])
    starts = np.append(rows.bins.cuts(min(_MOST_BLOCKS, rows.count // _SMALLEST_BLOCK)), len(rows))
    parts = (rows[first:last] for first, last in pairwise(starts))
    levels = [
        part.quantile(percent / 100) if percent else np.average(part.values, weights=part.weights)
        for part in parts
    ]
    shifts = []
    for _, stretches, _ in _changes(blocks := np.array([levels]), _FALSE_ALARMS):
        for (start, first), (last, end) in pairwise(stretches):
            if first == last:
                first = last = _best_edge(blocks[0, start:end], first - start) + start
            shifts.append(Shift(int(starts[first]), int(starts[last]), 0))
    return sorted(shifts)


def _best_edge(levels: Floats, edge: int) -> int:
    """Ranks cannot tell on which side a block belongs that holds a little of the other."""
    was, now = np.median(levels[:edge]), np.median(levels[edge:])
    misfit = np.cumsum(np.abs(levels - was) - np.abs(levels - now))
    near = [each for each in (edge, edge - 1, edge + 1) if 0 < each < len(levels)]
    return min(near, key=lambda each: misfit[each - 1])


def _changes(blocks: Floats, false_alarms: float) -> Iterator[tuple[int, Ints, float]]:
    """The signal, the level stretches on the sides of its changes in blocks, and their leeway."""
    tail = false_alarms / (blocks.size * _TRIES_PER_BLOCK)
    pending, changes = [(0, blocks.shape[1])], 0
    while pending and changes < _MOST_SHIFTS:
        low, high = pending.pop(0)
        if high - low < _FEWEST_BLOCKS or not (found := _strongest(blocks[:, low:high], tail)):
            continue
        signal, edges, leeway = found
        bounds = [low, *(low + block for edge in edges for block in edge), high]
        parts = list(zip(bounds[::2], bounds[1::2], strict=True))
        pending += parts
        changes += len(edges)
        yield signal, np.array(parts), leeway


def _blocks(signal: Signal, size: int) -> Floats:
    rows = signal.values[len(signal.values) % size :].reshape(-1, size)
    if signal.percent is None:
        return np.asarray(rows.mean(axis=1))
    rank = min(math.ceil(size * signal.percent / 100), size) - 1
    return np.partition(rows, rank, axis=1)[:, rank]


def _strongest(blocks: Floats, tail: float) -> tuple[int, list[tuple[int, int]], float] | None:
    """The signal that changes most surely, its changes in blocks, and their leeway."""
    length = blocks.shape[1]
    scores = _normal_scores(blocks)
    starts, ends = _best_stretches(scores)
    position = np.arange(length)
    inside = (position >= starts[:, None]) & (position < ends[:, None])
    step_z, jump = _evidence(scores, inside.astype(float))
    trend_z, _ = _evidence(scores, np.broadcast_to(position.astype(float), scores.shape))
    signal = int(np.maximum(step_z, trend_z).argmax())
    if max(step_z[signal], trend_z[signal]) < -scipy.special.stdtrit(length - 3, tail):
        return None
    leeway = min(12 / max(jump[signal], 1e-9) ** 2, length / 10)  # 95% of onsets fall within this
    if ramp := _ramp(blocks[signal]):
        return signal, [ramp], leeway
    edges = [int(edge) for edge in (starts[signal], ends[signal]) if 0 < edge < length]
    if len(edges) == 2:  # the far edge of a plain step is arbitrary, so each must show by itself
        parts = [scores[signal, a:b] for a, b in pairwise([0, *edges, length])]
        gaps = [
            abs(a.mean() - b.mean()) / math.sqrt(1 / len(a) + 1 / len(b))
            for a, b in pairwise(parts)
        ]
        edges = [edge for edge, gap in zip(edges, gaps, strict=True) if gap >= min(max(gaps), 3)]
    return signal, [(edge, edge) for edge in edges], leeway


def _normal_scores(blocks: Floats) -> Floats:
    """Ties are broken by a fixed shuffle, so that a mostly constant signal looks like noise."""
    length = blocks.shape[1]
    shuffle = np.random.default_rng(0).permutation(length)
    order = shuffle[np.argsort(blocks[:, shuffle], axis=1, kind="stable")]
    scores = np.empty(blocks.shape)
    np.put_along_axis(
        scores, order, scipy.special.ndtri((np.arange(length) + 0.5) / length), axis=1
    )
    return scores


def _best_stretches(scores: Floats) -> tuple[Ints, Ints]:
    length = scores.shape[1]
    sums = np.concatenate([np.zeros((len(scores), 1)), scores.cumsum(axis=1)], axis=1)
    inner = np.arange(_SHORTEST_STRETCH, length - _SHORTEST_STRETCH + 1)
    coarse = inner[:: math.ceil(length / _GRID)]
    first, second = np.triu_indices(len(coarse), 1)
    starts = np.concatenate([inner, coarse[first]])
    ends = np.concatenate([np.full(len(inner), length), coarse[second]])
    starts, ends = (edge[ends - starts >= _SHORTEST_STRETCH] for edge in (starts, ends))
    spread = np.sqrt((ends - starts) * (length - ends + starts))
    best = (np.abs(sums[:, ends] - sums[:, starts]) / spread).argmax(axis=1)
    return starts[best], ends[best]


def _evidence(scores: Floats, shape: Floats) -> tuple[Floats, Floats]:
    """Per signal, the t statistic of a fitted shape, and its size against the long-run noise."""
    length = scores.shape[1]
    shape = shape - shape.mean(axis=1, keepdims=True)
    mass = np.square(shape).sum(axis=1)
    slope = (scores * shape).sum(axis=1) / mass
    rest = scores - slope[:, None] * shape
    squares = np.maximum(np.square(rest).sum(axis=1), 1e-12)
    lagged = (rest[:, 1:] * rest[:, :-1]).sum(axis=1) / squares
    lagged = np.clip(lagged + (2 + 4 * lagged) / length, 0, _MOST_CORRELATION)  # fitting lowers it
    size = np.abs(slope) / np.sqrt(squares / (length - 2) * (1 + lagged) / (1 - lagged))
    return size * np.sqrt(mass), size


def _ramp(levels: Floats) -> tuple[int, int] | None:
    """Where a gradual change begins and ends, if that fits clearly better than one or two steps."""
    length = len(levels)
    levels = np.clip(levels, *np.quantile(levels, [0.01, 0.99]))
    levels = levels - levels.mean()
    position = np.arange(length) + 0.5
    grid = np.unique(np.linspace(0, length, 33).round())
    spans = np.array([(a, b) for a, b in combinations(grid, 2) if b - a >= max(length / 10, 6)])
    shapes = np.clip((position - spans[:, :1]) / np.diff(spans), 0, 1)
    shapes -= shapes.mean(axis=1, keepdims=True)
    explained = np.square(shapes @ levels) / np.square(shapes).sum(axis=1)
    best = int(explained.argmax())
    noise = (np.square(levels).sum() - explained[best]) / length
    one_step, two_steps = _explained_by_steps(levels)
    if explained[best] <= max(
        one_step + _RAMP_EVIDENCE * noise, two_steps - _RAMP_EVIDENCE / 2 * noise
    ):
        return None
    return int(spans[best, 0]), int(spans[best, 1])


def _explained_by_steps(levels: Floats) -> tuple[float, float]:
    """The most that one step, and two, explain of levels whose mean is 0."""
    length, sums = len(levels), levels.cumsum()[:-1]
    cut = np.arange(1, length)
    left, right = np.square(sums) / cut, np.square(sums) / (length - cut)
    first, second = np.triu_indices(length - 1, 1)
    middle = np.square(sums[second] - sums[first]) / (second - first)
    return float((left + right).max()), float((left[first] + middle + right[second]).max())


def _exact_row(values: Floats, start: int, edge: int, end: int, reach: int) -> int:
    """The likeliest row of a jump near `edge`, by the value that best tells the sides apart."""
    before, after = (
        np.sort(side[:: len(side) // 5000 + 1]) for side in (values[start:edge], values[edge:end])
    )
    cuts = np.quantile(np.concatenate([before, after]), np.linspace(0, 0.995, 60))
    was, now = (
        (len(side) - np.searchsorted(side, cuts, "right") + 0.5) / (len(side) + 1)
        for side in (before, after)
    )
    above, below = np.log(now / was), np.log((1 - now) / (1 - was))
    best = int(((now - was) * (above - below)).argmax())
    low, high = max(edge - reach, (start + edge + 1) // 2), min(edge + reach, (edge + end) // 2)
    evidence = np.where(values[low:high] > cuts[best], above[best], below[best])
    return int(low + np.concatenate([[0], evidence.cumsum()]).argmin())


def level_changes(shifts: Sequence[Shift]) -> list[int]:
    """The rows at which they begin and end, which an interval must not take for noise."""
    return [row for shift in shifts for row in (shift.first, shift.last)]

"""The moments at which something may have changed: shifts of a level, and new releases.

A change usually shows far more clearly in one step than in the whole, so the steps' series are
searched too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tailgate_analysis.change.difference import Question
from tailgate_analysis.change.matching.steps import MOST_STEPS
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import Shift, Signal, find_shifts, without_daily_cycle

TAIL_PERCENTILE = 99.0
MOST_RELEASES = 30

_FALSE_ALARMS = 0.05
_SEARCHES = 5  # a server searches much the same data each minute: about this many are independent
_ROLLOUT = 0.2  # the share of traffic that a release must gain for a change to be its doing


@dataclass(frozen=True, order=True)
class Edge:
    shift: Shift
    was_found: bool  # by the search, and not merely where a release began


class Series:
    """What is searched of one action."""

    def __init__(self, sample: Sample, asked: Sequence[Question], actions: int) -> None:
        self._sample, self._asked = sample, asked
        self._false_alarms = _FALSE_ALARMS / actions / _SEARCHES
        means = sample[:: len(sample) // 20_000 + 1].step_means() if len(sample) else {}
        self._steps = sorted(means, key=lambda step: (-means[step], step))[:MOST_STEPS]
        self._signals = list(self._signals_of(sample))

    def remove_daily_cycle(self, days: Sample) -> bool:
        """Whether these `days`, of the same action, have one."""
        adjusted = [
            without_daily_cycle(signal, self._sample.started_us, history.values, days.started_us)
            for signal, history in zip(self._signals, self._signals_of(days), strict=True)
        ]
        self._signals = [new or old for new, old in zip(adjusted, self._signals, strict=True)]
        return any(adjusted)

    def edges(self) -> list[Edge]:
        shifts = find_shifts(self._signals, self._false_alarms)
        codes, rows = np.unique(self._sample.release, return_index=True)
        unclaimed = {int(row) for row in np.sort(rows[codes >= 0])[-MOST_RELEASES:]} - {0}
        edges = []
        for shift in shifts:
            nearest = min(unclaimed, key=lambda row: abs(row - shift.first), default=None)
            is_jump = shift.first == shift.last
            if is_jump and nearest is not None and abs(nearest - shift.first) <= shift.leeway:
                unclaimed.remove(nearest)
                shift = Shift(nearest, nearest, 0)
            edges.append(Edge(shift, True))
        on_a_ramp = {row for row in unclaimed for s in shifts if s.first <= row < s.last}
        return sorted(edges + [Edge(Shift(row, row, 0), False) for row in unclaimed - on_a_ramp])

    def _signals_of(self, sample: Sample) -> Iterator[Signal]:
        for question in self._asked:
            yield Signal(np.nan_to_num(sample.metric(question.metric)), question.percentile)
        for step in self._steps:
            times = np.nan_to_num(sample.step(step))
            yield from (Signal(times, None), Signal(times, TAIL_PERCENTILE))
        # A queue follows its load only loosely, but the load itself shows when it changed.
        gaps = np.diff(sample.started_us, prepend=sample.started_us[:1])
        yield Signal(gaps / sample.weight.mean(), None)


def release_behind(sample: Sample, shift: Shift) -> int | None:
    """The release whose share of traffic grew across the shift: by appearing, or in a rollout."""
    if not shift.leeway:
        return int(sample.release[shift.first])
    reach = max(2 * shift.leeway, 200)
    sides = (
        sample.release[max(shift.first - reach, 0) : shift.first],
        sample.release[shift.last :][:reach],
    )
    was, now = (
        np.bincount(side + 1, minlength=len(sample.releases) + 1)[1:] / max(len(side), 1)
        for side in sides
    )
    # A slow creep passes many releases, and is the doing of none unless it ends with its rollout.
    settled = sample.release[shift.first : shift.last]
    is_rollout = not settled.size or np.count_nonzero(np.diff(settled)) > len(settled) / 10
    gains = now - was
    return int(gains.argmax()) if is_rollout and gains.max(initial=0) > _ROLLOUT else None

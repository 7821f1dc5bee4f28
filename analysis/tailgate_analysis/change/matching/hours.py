"""Narrows two samples to times that can be compared: the same moments, or the same hours."""

from dataclasses import replace

import numpy as np

from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import DAY_US, Flags, Ints, interleaving
from tailgate_analysis.text import epoch_us
from tailgate_sql.read import Filter

FEWEST_ALONGSIDE = 30

_SECTIONS = 24
_SLACK = 0.05  # of a stretch, which another day may lack at its ends


def length_us(sample: Sample) -> int:
    return int(sample.started_us[-1] - sample.started_us[0]) + 1 if len(sample) else 0


def between(sample: Sample, since_us: float, until_us: float) -> Sample:
    first, last = np.searchsorted(sample.started_us, [since_us, until_us])
    return sample[first:last]


def whole_days(sample: Sample, *, newest: bool = False) -> Sample:
    """Its first or its newest whole days, so that no hour counts twice. All, if it has none."""
    if not (length := length_us(sample) // DAY_US * DAY_US):
        return sample
    start = sample.started_us[-1] + 1 - length if newest else sample.started_us[0]
    return between(sample, start, start + length)


def same_hours(first_us: int, length: int, since_us: int, until_us: int) -> list[tuple[int, int]]:
    """A stretch of at most a day, on each day on which it lies between two moments."""
    slack = round(_SLACK * length)
    start = since_us - slack + (first_us - since_us + slack) % DAY_US
    starts = range(start, until_us - length + slack + 1, DAY_US)
    return [(max(each, since_us), min(each + length, until_us)) for each in starts]


def days_like(stretch: Sample, others: Sample) -> list[Ints]:
    """For each day of `others`, its rows at the hours of `stretch`."""
    if not len(others) or not len(stretch):
        return []
    since, until = int(others.started_us[0]), int(others.started_us[-1]) + 1
    length = min(length_us(stretch), DAY_US)
    days = same_hours(
        until if length == DAY_US else int(stretch.started_us[0]), length, since, until
    )
    rows = (np.arange(*np.searchsorted(others.started_us, day)) for day in days)
    return [each for each in rows if len(each)]


def at_hours_of(stretch: Sample, others: Sample) -> Sample:
    return others[np.concatenate([np.zeros(0, np.int64), *days_like(stretch, others)])]


def interleaved(sample: Sample) -> Sample:
    """Reordered, so that the swing of its hours is not taken for noise."""
    return sample[interleaving(sample.started_us)]


def at_same_hours(*sides: Filter) -> list[Filter]:
    """Narrows the longer of two windows to the hours of the shorter."""
    ends = [
        (epoch_us(side.since), epoch_us(side.until)) for side in sides if side.since and side.until
    ]
    first, last = min(ends, key=lambda window: window[1] - window[0])
    if last - first >= (1 - _SLACK) * DAY_US:
        return list(sides)
    return [
        replace(side, runs=tuple(same_hours(first, last - first, *window)))
        for side, window in zip(sides, ends, strict=True)
    ]


def alongside(old_us: Ints, new_us: Ints) -> tuple[Flags, Flags] | None:
    """The rows of each from the time in which both ran, thinned so that both are spread alike.

    In a rollout the old release has the early requests and the new one the late, at another load.
    """
    if not len(old_us) or not len(new_us):
        return None
    first, last = max(old_us[0], new_us[0]), min(old_us[-1], new_us[-1])
    rarer = min((at[(at >= first) & (at <= last)] for at in (old_us, new_us)), key=len)
    if len(rarer) < FEWEST_ALONGSIDE:
        return None
    sections = min(_SECTIONS, len(rarer) // 10)
    edges = np.append(rarer[np.arange(sections) * len(rarer) // sections], last + 1)
    bounds = [np.searchsorted(at, edges) for at in (old_us, new_us)]
    old, new = (np.diff(each) for each in bounds)
    if not (both := (old > 0) & (new > 0)).any():
        return None
    # The commoner side gives up more than it must, so that the rarer keeps nearly all.
    ratio = float(np.median(old[both] / new[both]))
    ratio = float(np.clip(1, ratio / 2, ratio * 2))
    kept = np.minimum(old, np.round(new * ratio)), np.minimum(new, np.round(old / ratio))
    if min(each.sum() for each in kept) < FEWEST_ALONGSIDE:
        return None
    return _thinned(len(old_us), bounds[0], kept[0]), _thinned(len(new_us), bounds[1], kept[1])


def _thinned(count: int, bounds: Ints, kept: Ints) -> Flags:
    chosen = np.zeros(count, np.bool_)
    for first, last, wanted in zip(bounds[:-1], bounds[1:], kept, strict=True):
        chosen[np.linspace(first, last, int(wanted), endpoint=False).astype(int)] = True
    return chosen

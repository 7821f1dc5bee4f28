"""Daily cycles, by classical decomposition with medians, which a lasting change does not bend."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import scipy

from tailgate_analysis.stats.arrays import Floats, Ints
from tailgate_analysis.stats.sections import SECTIONS
from tailgate_analysis.stats.shifts import Signal

HOUR_US = 3_600_000_000
DAY_US = 24 * HOUR_US

_TURN_US = 600_000_000  # longer than a queue's busy spells
_FEWEST_IN_HOUR = 5
_FEWEST_REPEATED_HOURS = 6
_SIGNIFICANCE = 0.001


def daily_profile(hours: Ints, levels: Floats) -> Floats | None:
    """The usual level in each hour of the day (NaN in one without any), or None without a cycle.

    `hours` count from the epoch, and rise.
    """
    clock = hours % 24
    if np.count_nonzero(np.bincount(clock, minlength=24) > 1) < _FEWEST_REPEATED_HOURS:
        return None
    starts = np.clip(hours - 12, hours[0], max(hours[-1] - 23, hours[0]))
    days = np.searchsorted(hours, [starts, starts + 24]).T
    trend = np.array([np.median(levels[first:last]) for first, last in days])
    swing = levels - trend
    ranks = np.searchsorted(np.sort(swing), swing).astype(float)
    groups = [ranks[clock == hour] for hour in np.unique(clock)]
    within = sum(np.square(group - group.mean()).sum() for group in groups)
    between = sum(len(group) * (group.mean() - ranks.mean()) ** 2 for group in groups)
    freedom = len(groups) - 1, len(swing) - len(groups)
    ratio = between / max(freedom[0], 1) / max(within / freedom[1], 1e-12)
    if not scipy.special.fdtrc(*freedom, ratio) < _SIGNIFICANCE:
        return None
    return _by_clock(clock, swing) + float(np.median(trend))


def without_daily_cycle(
    signal: Signal, started_us: Ints, history: Floats, history_us: Ints
) -> Signal | None:
    """The signal less its usual level at each time of day, over its usual spread there.

    `history` holds the same quantity over several days. None if it has no cycle.
    """
    level = np.mean if signal.percent is None else partial(np.percentile, q=signal.percent)
    hours, levels = _hourly(history, history_us, level)
    if (profile := daily_profile(hours, levels)) is None:
        return None
    spread = _by_clock(hours % 24, _hourly(history, history_us, np.std)[1])
    spread = np.maximum(spread, np.nanmax(spread) / 5 + 1e-9)
    known, clock = np.flatnonzero(~np.isnan(profile)), started_us % DAY_US / HOUR_US
    usual, unit = (np.interp(clock, known + 0.5, by[known], period=24) for by in (profile, spread))
    return Signal((signal.values - usual) / unit, signal.percent)


def _hourly(values: Floats, at_us: Ints, level: Callable[[Floats], object]) -> tuple[Ints, Floats]:
    hours, firsts = np.unique(at_us // HOUR_US, return_index=True)
    cells = [values[first:last] for first, last in pairwise([*firsts, len(values)])]
    is_full = np.array([len(cell) >= _FEWEST_IN_HOUR for cell in cells])
    return hours[is_full], np.array([level(c) for c in cells if len(c) >= _FEWEST_IN_HOUR], float)


def _by_clock(clock: Ints, levels: Floats) -> Floats:
    cells = (levels[clock == hour] for hour in range(24))
    return np.array([np.median(cell) if len(cell) else np.nan for cell in cells])


def interleaving(started_us: Ints) -> Ints | slice:
    """An order in which each of the sections has all the hours of the day."""
    if not len(started_us) or started_us[-1] - started_us[0] < DAY_US / 6:
        return slice(None)
    turn = started_us // _TURN_US
    return np.argsort((turn + turn // SECTIONS) % SECTIONS, kind="stable")

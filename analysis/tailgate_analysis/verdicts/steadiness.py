"""Says so when one figure for a window hides a warm-up, a drift or a jump."""

from collections.abc import Sequence

from tailgate_analysis.stats import Distribution, Ints, Shift
from tailgate_analysis.text import counted, moment_at, show_moment, show_value

_SMALLEST_CHANGE = 0.05
_SMALLEST_CHANGE_MS = 1
_LONGEST_WARM_UP = 0.3  # of the window's requests


def unsteady(
    distribution: Distribution, percent: float, shifts: Sequence[Shift], started_us: Ints
) -> str | None:
    """Compares the last level with the most different one before it."""
    count, last = len(distribution), shifts[-1]
    starts = [0, *(shift.new_level_from for shift in shifts)]
    ends = [*(shift.old_level_until for shift in shifts), count]
    levels = [
        distribution[a : max(b, a + 1)].quantile(percent / 100)
        for a, b in zip(starts, ends, strict=True)
    ]
    *earlier, now = levels
    was = max(earlier, key=lambda level: abs(level - now))
    if abs(now - was) < max(_SMALLEST_CHANGE * was, _SMALLEST_CHANGE_MS):
        return None
    before, after = show_value(was), show_value(now)
    about, early = "about " if distribution.bins else "", distribution[: last.last].count
    if was == levels[0] > now and early <= _LONGEST_WARM_UP * distribution.count:
        warm = about + show_moment(moment_at(started_us[last.last]))
        return (
            f"Warm-up: it was {before} over the first {counted(early, 'request')}, "
            f"and {after} from {warm}."
        )
    if last.last > last.first:
        return f"Drift: it {'rose' if now > was else 'fell'} gradually from {before} to {after}."
    changed = about + show_moment(moment_at(started_us[last.first]))
    return f"Not steady: it was {before} earlier, and is {after} since {changed}."

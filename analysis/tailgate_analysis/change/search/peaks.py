"""An action's usual daily peak, which is no regression."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from tailgate_analysis.change.search.findings import EARLIER_DAYS, searched
from tailgate_analysis.selection import Traffic
from tailgate_analysis.stats import daily_profile
from tailgate_analysis.text import local, show_value
from tailgate_budgets.model import percentile_key

_MOST_ACTIONS = 10
_MOST_REQUESTS = 200_000
_FEWEST_IN_HOUR = 20
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class DailyPeak:
    action: str
    percentile: float
    from_hour: int  # UTC
    until_hour: int
    peak_ms: float
    quiet_ms: float
    breaks_budget: bool
    summary: str


def daily_peaks(traffic: Traffic) -> list[DailyPeak]:
    """Of the busiest actions, in the window's days and the week before."""
    traffic = searched(traffic)
    found = (_peak(traffic, action) for action in traffic.action_names[:_MOST_ACTIONS])
    return [peak for peak in found if peak]


def _peak(traffic: Traffic, action: str) -> DailyPeak | None:
    reader, chosen = traffic.reader, traffic.filter(action)
    chosen = chosen.between(chosen.since and chosen.since - EARLIER_DAYS, chosen.until)
    chosen = chosen.sampled(reader.count(chosen), _MOST_REQUESTS)
    percent = traffic.budgets.main_percentile(action, "duration")
    weighs = traffic.sample(action).weights is not None
    cells = reader.percentiles_over_time(chosen, "duration", [percent], _HOUR, weighs)
    cells = cells.filter(pl.nth(2) >= _FEWEST_IN_HOUR).sort(pl.nth(0))
    profile = daily_profile(cells[:, 0].to_numpy(), cells[:, 3].list.first().to_numpy())
    if profile is None:
        return None
    quiet, peak = float(np.nanmin(profile)), float(np.nanmax(profile))
    if peak < quiet * (1 + 2 * traffic.declarations.min_regression):
        return None
    top = int(np.nanargmax(profile))
    is_high = np.roll(profile, -top) > (quiet + peak) / 2
    hours = (top - int(is_high[::-1].argmin())) % 24, (top + int(is_high.argmin())) % 24
    budget = traffic.budgets.line_at(action, "duration", percent)
    breaks = budget is not None and peak > budget.target
    begins, ends = (local(datetime.now(UTC).replace(hour=hour, minute=0)) for hour in hours)
    summary = (
        f"{action}'s {percentile_key(percent)} peaks every day from {begins:%R} to "
        f"{ends:%R %Z}, at about {show_value(peak)} against {show_value(quiet)} at its "
        "quietest. That is usual, and no regression"
    )
    ending = (
        f", but it is over the budget of {show_value(budget.target)}." if budget and breaks else "."
    )
    return DailyPeak(action, percent, *hours, peak, quiet, breaks, summary + ending)

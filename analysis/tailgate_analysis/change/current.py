"""The part of a window that shows an action as it runs now."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from tailgate_analysis.change.search.history import regressions
from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import show_moment

_FEWEST = 30


def as_it_runs(
    traffic: Traffic, action: str, findings: Callable[[], Sequence[Finding]] | None = None
) -> tuple[Traffic, str | None]:
    """Since its last release, regression or recovery, unless a window was asked for; and why."""
    scope = traffic.scope.of(action)
    if not traffic.selection.has_usual_window or traffic.selection.until or not scope.extent:
        return traffic, None
    starts = [
        (each.recovered_at or each.candidate_from, None)
        for each in (findings() if findings else regressions(traffic))
        if each.action == action and (each.recovered_at or not each.release)
    ]
    releases = scope.counts.drop_nulls("release").filter(pl.len().over("service") > 1)
    ends = releases.group_by("release").agg(pl.min("first"), pl.max("last")).sort("first")
    newest = [
        (first, release)
        for release, first, last in ends.rows()[1:][-1:]
        if scope.extent[1] - last <= (last - first) / 10  # or it was rolled back
    ]
    for since, release in sorted([*starts, *newest], key=lambda each: each[0], reverse=True):
        if since <= scope.extent[0]:
            continue
        later = traffic.filter(action).between(since, scope.until)
        count = traffic.reader.count(later.where(release=release) if release else later)
        if count < _FEWEST or 2 * count < traffic.reader.count(later):
            continue  # too few, or a canary
        chosen = replace(traffic.selection, release=release, since=None if release else since)
        what = f"release {release}" if release else f"the requests since {show_moment(since)}"
        return Traffic(traffic.source, chosen), f"This replays only {what}, as {action} runs now."
    return traffic, None

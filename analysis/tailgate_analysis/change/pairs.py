"""The two sides that are worth comparing when nobody has named any."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import as_typed
from tailgate_sql.read import known

_LEAST_AROUND_ONSET = timedelta(minutes=10)
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class Pair:
    """Each side is a release or `FROM..TO`, as `sides` takes them."""

    baseline: str
    candidate: str
    requests: int  # on both together


def usual_pair(traffic: Traffic, action: str | None = None) -> Pair | None:
    """The last two releases of the service that changed last, or else the window's halves."""
    scope = traffic.scope
    chosen = (scope.of(action) if action else scope).filter.between(None, None)
    releases = traffic.reader.counts(chosen.where(known("release")), ["release", "service"])
    releases = releases.filter(pl.len().over("service") > 1)
    if len(releases):
        last = releases.filter(pl.col("service").eq_missing(pl.col("service").last())).tail(2)
        return Pair(last["release"][0], last["release"][1], int(last["requests"].sum()))
    if scope.extent is None or scope.extent[1] - scope.extent[0] < 4 * _SECOND:
        return None
    first, end = scope.extent[0], scope.extent[1] + _SECOND
    start, middle, end = (m.replace(microsecond=0) for m in (first, first + (end - first) / 2, end))
    return Pair(as_range(start, middle), as_range(middle, end), scope.requests)


def pair_of(finding: Finding) -> Pair:
    requests = finding.baseline_requests + finding.candidate_requests
    if finding.baseline_release and finding.release:
        return Pair(finding.baseline_release, finding.release, requests)
    return Pair(
        as_range(finding.baseline_from, finding.baseline_until),
        as_range(finding.candidate_from, finding.candidate_until),
        requests,
    )


def around_onset(finding: Finding) -> tuple[datetime, datetime]:
    """A window with about as much before the onset as after it."""
    before = finding.baseline_until - finding.baseline_from
    reach = max(min(before, finding.candidate_until - finding.candidate_from), _LEAST_AROUND_ONSET)
    since = max(finding.baseline_from, finding.started_at - reach)
    until = min(finding.candidate_until, finding.candidate_from + reach) + _SECOND
    return since.replace(microsecond=0), until.replace(microsecond=0)


def as_range(since: datetime, until: datetime) -> str:
    return f"{as_typed(since)}..{as_typed(until)}"

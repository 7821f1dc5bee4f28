"""A comparison with what a reader needs to check it: its two sides, and a request from each."""

from dataclasses import dataclass
from datetime import datetime

from tailgate_analysis.change.causes.moved_spans import Requests
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.change.search.findings import searched, sides_of
from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import show_range
from tailgate_analysis.traces import Request, requests_with_steps
from tailgate_sql.read import Filter, Reader, distance, within

_NEAREST = 15
_REACH = 0.05  # of the percentile, which is itself some request's value


@dataclass(frozen=True)
class Side:
    name: str
    description: str
    example: Request | None


@dataclass(frozen=True)
class Evidence:
    comparison: Comparison
    baseline: Side
    candidate: Side


def evidence_of_finding(traffic: Traffic, finding: Finding) -> Evidence:
    def side(name: str, requests: Requests, first: datetime, last: datetime) -> Side:
        found = _example(traffic.reader, requests.filter, finding, is_candidate=requests is after)
        return Side(name, show_range(first, last), found)

    before, after = sides_of(searched(traffic), finding)
    names = {
        "before": ("Before", "After"),
        "same_hours": ("The same hours", "After"),
        "alongside": (f"Release {finding.baseline_release}", f"Release {finding.release}"),
    }[finding.compared_with]
    return Evidence(
        finding,
        side(names[0], before, finding.baseline_from, finding.baseline_until),
        side(names[1], after, finding.candidate_from, finding.candidate_until),
    )


def example_of(traffic: Traffic, finding: Finding) -> Request | None:
    """A request from after the onset, near the percentile, in which the culprit step is slow."""
    _, after = sides_of(searched(traffic), finding)
    return _example(traffic.reader, after.filter, finding, is_candidate=True)


def evidence_of_comparison(
    baseline: Traffic, candidate: Traffic, comparison: Comparison
) -> Evidence:
    def side(name: str, traffic: Traffic) -> Side:
        scope, chosen = traffic.scope, traffic.filter(comparison.action)
        parts = (scope.release, scope.extent and show_range(*scope.extent))
        found = _example(traffic.reader, chosen, comparison, is_candidate=traffic is candidate)
        return Side(name, " · ".join(filter(None, parts)), found)

    return Evidence(comparison, side("Baseline", baseline), side("Candidate", candidate))


def _example(
    reader: Reader, chosen: Filter, comparison: Comparison, *, is_candidate: bool
) -> Request | None:
    """Of the requests nearest that side's percentile, the candidate's with the most time in the
    culprit step, or the baseline's with the usual."""
    level = comparison.candidate_ms if is_candidate else comparison.baseline_ms
    if level is None:
        return None
    rows = requests_with_steps(
        reader,
        chosen.where(within(comparison.metric, level * (1 - _REACH), level * (1 + _REACH))),
        distance=distance(comparison.metric, level),
        order_by=["distance", "-started_at"],
        limit=_NEAREST,
    )
    if not rows or comparison.root_cause is None:
        return rows[0] if rows else None
    culprit = comparison.root_cause.step
    rows.sort(key=lambda row: -row["steps"].get(culprit, 0))
    return rows[0 if is_candidate else len(rows) // 2]

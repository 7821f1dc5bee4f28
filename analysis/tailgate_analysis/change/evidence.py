"""A comparison with what a reader needs to check it: its two sides, and a request from each."""

from dataclasses import dataclass

from tailgate_analysis.change.examples import conditions_of, example
from tailgate_analysis.change.model import Comparison, Finding
from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.text.moments import show_range
from tailgate_analysis.traces.lists import Request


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
    before, after = conditions_of(traffic, finding)
    return Evidence(
        finding,
        Side(
            "Before",
            show_range(finding.baseline_from, finding.baseline_until),
            example(traffic.source, before, finding, is_candidate=False),
        ),
        Side(
            "After",
            show_range(finding.candidate_from, finding.candidate_until),
            example(traffic.source, after, finding, is_candidate=True),
        ),
    )


def evidence_of_comparison(
    baseline: Traffic, candidate: Traffic, comparison: Comparison
) -> Evidence:
    def side(name: str, traffic: Traffic) -> Side:
        scope, condition = traffic.scope, traffic.condition(comparison.action)
        parts = (scope.release, scope.extent and show_range(*scope.extent))
        found = example(traffic.source, condition, comparison, is_candidate=traffic is candidate)
        return Side(name, " · ".join(filter(None, parts)), found)

    return Evidence(comparison, side("Baseline", baseline), side("Candidate", candidate))

"""A finding in plain sentences."""

from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.change.segments.sentences import reasons
from tailgate_analysis.change.sentences import subject
from tailgate_analysis.text import show_change, show_moment


def describe_finding(finding: Finding) -> str:
    what, when = subject(finding), show_moment(finding.started_at)
    if finding.release is not None:
        verb = "broke" if finding.breaks_budget else "slowed"
        opening = f"Release {finding.release} {verb} {what} at {when}"
    elif finding.kind == "creep":
        opening = f"{what} crept {'over its budget' if finding.breaks_budget else 'up'} from {when}"
    else:
        opening = f"{what} {'broke its budget' if finding.breaks_budget else 'rose'} at {when}"
    sentence = f"{opening}: {show_change(finding.change_ms or 0)}{reasons(finding)}"
    if finding.compared_with == "same_hours":
        sentence += " That is against the same hours of other days."
    elif finding.compared_with == "alongside":
        sentence += f" That is against {finding.baseline_release}, serving beside it."
    if finding.tail_only:
        sentence += " Only the tail moved."
    if finding.recovered_at:
        sentence += f" It recovered at {show_moment(finding.recovered_at)}."
    return sentence

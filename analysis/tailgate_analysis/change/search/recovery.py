"""When a finding ends."""

from dataclasses import dataclass, replace

from tailgate_analysis.change.causes.factors import is_wait
from tailgate_analysis.change.difference import Question, difference
from tailgate_analysis.change.matching.steps import StepTimes
from tailgate_analysis.change.search.contrasts import Contrast
from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.selection import Sample
from tailgate_analysis.text import moment_at

AT_FAULT = 0.2  # of the change


@dataclass(frozen=True)
class Open:
    """A finding, with what it takes to tell whether it lasts."""

    question: Question
    finding: Finding
    contrast: Contrast

    def has_recovered_in(self, later: Sample, baseline: Sample | None = None) -> bool:
        return has_recovered(self.question, self.finding, baseline or self.contrast.baseline, later)

    def recovered(self, later: Sample) -> Finding:
        return replace(self.finding, recovered_at=moment_at(later.started_us[0]))


def has_recovered(question: Question, finding: Finding, baseline: Sample, later: Sample) -> bool:
    """Whether less than half of the rise is left, and too little to count.

    Work that got slower is judged by its own steps, so that a quiet night is no recovery.
    """
    change, left = finding.change_ms or 0, difference(question, baseline, later)
    if left.change_ms is None or left.notes:  # failures make it look fast
        return False
    steps = {
        step.behind or step.step for step in finding.steps if step.change_ms >= AT_FAULT * change
    }
    times = StepTimes(question.metric, baseline, later)
    if not times.is_enough or not (work := sorted(s for s in steps if not is_wait(s))):
        return left.change_ms < change / 2 and left.verdict != "regression"
    # A step that has only been renamed is not gone.
    effect = times.effect({*work, *times.appeared()}, question.percentile)[0]
    own = sum(step.change_ms for step in finding.steps if step.step in work)
    return bool(effect < min(own / 2, question.least_change * (left.baseline_ms or 0)))


def is_due_to_traffic(finding: Finding) -> bool:
    cause = finding.root_cause and finding.root_cause.cause
    otherwise = sum(s.change_ms for s in finding.steps if s.cause not in (None, "more_load"))
    is_load = cause == "more_load" and otherwise < AT_FAULT * (finding.change_ms or 0)
    return cause == "traffic_mix" or (is_load and finding.compared_with != "alongside")

"""The results of comparing. Their fields are the JSON that commands print."""

from dataclasses import dataclass, field
from typing import Literal

from tailgate_analysis.change.causes.model import RootCause, StepChange

ChangeVerdict = Literal["regression", "improvement", "no_change", "unclear"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    action: str
    metric: str
    percentile: float
    baseline_ms: float | None = None  # None where that side has no request
    candidate_ms: float | None = None
    change_ms: float | None = None
    low_ms: float | None = None  # None while unbounded
    high_ms: float | None = None
    confidence: float = 0.95  # of the interval: higher where many are compared at once
    verdict: ChangeVerdict = "unclear"
    target_ms: float | None = None
    breaks_budget: bool = False
    root_cause: RootCause | None = None
    steps: list[StepChange] = field(default_factory=list)  # by falling change
    baseline_requests: int = 0
    candidate_requests: int = 0
    more_requests: int | None = None  # on each side, to settle an `unclear`
    notes: list[str] = field(default_factory=list)
    summary: str = ""

"""The results of comparing. Their fields are the JSON that commands print."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Cause = Literal["slower", "more_tokens", "more_calls", "more_load", "knock_on"]
ChangeVerdict = Literal["regression", "improvement", "no_change", "unclear"]


@dataclass(frozen=True)
class SpanChange:
    """Means per request, of the spans that have one name."""

    name: str
    service: str
    baseline_ms: float
    candidate_ms: float
    baseline_calls: float
    candidate_calls: float


@dataclass(frozen=True)
class StepChange:
    step: str
    change_ms: float  # its share of the action's change
    cause: Cause | None = None  # None where the step did not measurably get worse
    reason: str | None = None  # completes "the step, which ..."
    behind: str | None = None  # on a knock-on, the step whose work grew
    presence: Literal["both", "appeared", "vanished"] = "both"
    spans: list[SpanChange] = field(default_factory=list)


@dataclass(frozen=True)
class RootCause:
    step: str
    cause: Cause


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


@dataclass(frozen=True, kw_only=True)
class Finding(Comparison):
    """A regression that was found unaided."""

    id: str
    kind: Literal["release", "jump", "creep"]
    started_at: datetime
    release: str | None  # the release that it came with
    tail_only: bool
    baseline_from: datetime  # the two stretches that were compared
    baseline_until: datetime
    candidate_from: datetime
    candidate_until: datetime
    recovered_at: datetime | None = None

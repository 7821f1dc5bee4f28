"""The results of comparing. Their fields are the JSON that commands print."""

from dataclasses import dataclass, field
from typing import Literal

ChangeVerdict = Literal["regression", "improvement", "no_change", "unclear"]
Cause = Literal[
    "slower",
    "more_tokens",
    "more_calls",
    "more_load",
    "knock_on",
    "traffic_mix",
    "blocked_loop",
    "retries",
]


@dataclass(frozen=True)
class SpanChange:
    """Means per request, of the spans that have one name."""

    name: str
    service: str
    baseline_ms: float
    candidate_ms: float
    baseline_calls: float
    candidate_calls: float
    callee: str | None = None  # the service that these spans call


@dataclass(frozen=True)
class Stack:
    """What the profiler saw most often, and a trace in which it did."""

    frames: list[str]  # outermost first
    trace_id: str
    span_id: str  # its request's


@dataclass(frozen=True)
class StepChange:
    step: str
    change_ms: float  # its share of the action's change
    cause: Cause | None = None  # None where the step did not measurably get worse
    reason: str | None = None  # completes "the step, which ..."
    behind: str | None = None  # on a knock-on, the step whose work grew
    presence: Literal["both", "appeared", "vanished"] = "both"
    spans: list[SpanChange] = field(default_factory=list)
    stack: Stack | None = None  # of the code that blocks the event loop


@dataclass(frozen=True)
class RootCause:
    step: str
    cause: Cause
    service: str | None = None
    segment: str | None = None  # such as `k8s.pod.name=web-3`


@dataclass(frozen=True)
class Centre:
    """The change of the typical request, in shares of the baseline: by pairs, or at the median."""

    change: float | None = None
    low: float | None = None  # None while unbounded
    high: float | None = None
    doubt: str | None = None  # why the interval does not settle it

    @classmethod
    def of(cls, comparison: "Comparison") -> "Centre":
        old = comparison.baseline_ms
        ms = comparison.change_ms, comparison.low_ms, comparison.high_ms
        change, low, high = (each / old if old and each is not None else None for each in ms)
        return cls(change, low, high)


@dataclass(frozen=True)
class SegmentChange:
    """The segment whose share of traffic grew, or to which a change is confined."""

    segment: str  # such as `tier=enterprise`
    kind: Literal["mix", "confined"]
    baseline_share: float
    candidate_share: float
    mix_ms: float  # the part of the change that the shares' shift explains
    within_ms: float  # the rest
    baseline_step_ms: float | None = None  # where confined, the mean there of the step at fault
    candidate_step_ms: float | None = None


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
    segment: SegmentChange | None = None
    steps: list[StepChange] = field(default_factory=list)  # by falling change
    baseline_requests: int = 0
    candidate_requests: int = 0
    more_requests: int | None = None  # on each side, to settle an `unclear`
    notes: list[str] = field(default_factory=list)
    summary: str = ""
    centre: Centre | None = None  # None where one percentile was asked for
    paired_by: str | None = None  # if set, the figures are the typical change of a test case
    cases: int | None = None  # how many were paired
    slower_cases: list[str] = field(default_factory=list)  # if any, the figures are of these

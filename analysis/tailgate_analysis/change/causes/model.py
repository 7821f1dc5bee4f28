"""What is said of the steps of a change. The fields are the JSON that commands print."""

from dataclasses import dataclass, field
from typing import Literal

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

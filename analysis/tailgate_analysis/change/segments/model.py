"""What is said of a segment. The fields are the JSON that commands print."""

from dataclasses import dataclass
from typing import Literal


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

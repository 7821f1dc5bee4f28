"""A regression that the search found. Its fields are the JSON that commands print."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from tailgate_analysis.change.model import Comparison

ComparedWith = Literal["before", "same_hours", "alongside"]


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
    # The requests just before, the same hours of other days, or older releases at the same time
    compared_with: ComparedWith = "before"
    baseline_release: str | None = None  # of those alongside, the busiest
    recovered_at: datetime | None = None

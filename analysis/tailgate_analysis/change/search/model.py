"""A regression that the search found. Its fields are the JSON that commands print."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from tailgate_analysis.change.model import Comparison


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

"""The results of weighing a hedge."""

from dataclasses import dataclass
from typing import Literal

from tailgate_analysis.verdicts import Verdict
from tailgate_budgets.model import percentile_key

PER_REQUESTS = 1000

Outcome = Literal["helps", "no_help", "unclear", "already_on"]
Reason = Literal[
    "long_answers", "slow_spells", "elsewhere", "too_costly", "queue", "few_calls", "uncertain"
]


@dataclass(frozen=True)
class Point:
    """The action with one delay. Costs are upper bounds, per `PER_REQUESTS` requests."""

    delay_ms: float | None  # None is never
    max_extra: float  # the cap that it is predicted with
    predicted_ms: float
    low_ms: float | None
    high_ms: float | None
    p50_ms: float
    p99_ms: float
    extra_calls: float  # as a share of the step's calls
    extra_tokens: float | None
    extra_cost: float | None
    verdict: Verdict | None  # None without a budget


@dataclass(frozen=True)
class Measured:
    """The requests that ran with the newest settings of a real hedge."""

    delay_ms: float
    max_extra: float
    requests: int
    measured_ms: float
    low_ms: float | None
    high_ms: float | None
    extra_calls: float
    copy_won: float | None  # as a share of the copies
    refused: float  # calls that were due a copy and got none, as a share of all
    predicted: Point | None  # from the selection's requests that ran without it


@dataclass(frozen=True)
class Hedging:
    action: str
    step: str
    metric: str
    percentile: float
    budget_ms: float | None
    streams: bool  # the delay is for the first token
    requests: int  # that the curve rests on
    calls: int
    outcome: Outcome
    reason: Reason | None = None
    curve: tuple[Point, ...] = ()  # from at once to never
    recommended: Point | None = None
    asked: Point | None = None
    measured: Measured | None = None
    currency: str | None = None
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.label_at(self.percentile)

    def label_at(self, percentile: float) -> str:
        rank = percentile_key(percentile)
        return rank if self.metric == "duration" else f"{self.metric} {rank}"

    @property
    def observed(self) -> Point | None:
        return self.curve[-1] if self.curve else None

"""What is asked of the frontier, and what it answers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tailgate_budgets import Budget, TailgateError
from tailgate_budgets.model import MAX

Preference = Literal["cost", "quality", "latency"]
Outcome = Literal["recommended", "meets", "unclear", "fails"]
Conclusion = Literal["recommended", "unclear", "none"]

HEADROOM = 0.2
COST_PER = 1000  # requests


@dataclass(frozen=True, kw_only=True)
class Question:
    """What is left out comes from the action's budgets, or from its traffic."""

    by: tuple[str, ...] = ()
    score: str | None = None
    metric: str = "duration"
    percentile: float | None = None
    budget_ms: float | None = None
    floor: float | None = None
    max_errors: float | None = None
    headroom: float = HEADROOM
    prefer: Preference | None = None

    def __post_init__(self) -> None:
        if self.metric not in ("duration", "ttft"):
            raise TailgateError(f"the metric {self.metric!r} is unknown; use duration or ttft")
        if self.prefer not in (None, "cost", "quality", "latency"):
            raise TailgateError(f"cannot prefer {self.prefer!r}; use cost, quality or latency")
        if self.percentile is not None and not 1 <= self.percentile <= MAX:
            raise TailgateError("a percentile lies between 1 and 100; write one like 95")
        if self.budget_ms is not None and not 0 < self.budget_ms < math.inf:
            raise TailgateError("a budget is a positive duration; write one like 1.2s")
        if not 0 <= self.headroom < 1:
            raise TailgateError("headroom is a share below 100%; write one like 20%")
        if self.max_errors is not None and not 0 < self.max_errors <= 1:
            raise TailgateError("the errors allowed are a share above zero; write one like 1%")
        if self.floor is not None and not math.isfinite(self.floor):
            raise TailgateError("a floor is a number; write one like 0.8")


@dataclass(frozen=True)
class Terms:
    """What a variant has to meet."""

    latency: Budget  # the line that is plotted, less the headroom; infinite without a budget
    budget_ms: float | None
    headroom: float
    score: str | None
    floor: Budget | None
    errors: Budget
    errors_assumed: bool
    others: tuple[Budget, ...]

    @property
    def limit_ms(self) -> float | None:
        return None if self.budget_ms is None else self.latency.target


@dataclass(frozen=True)
class Figure:
    value: float
    low: float | None  # None while too few requests leave this side unbounded
    high: float | None
    requests: int

    def rests_on_fewer(self, requests: int) -> bool:
        """Than its variant has, by enough to be worth showing."""
        return self.requests < 0.98 * requests


@dataclass(frozen=True, kw_only=True)
class Variant:
    label: str
    values: Mapping[str, str | None]
    where: str  # SQL over `requests`
    load_run: str | None
    requests: int
    latency: Figure | None
    quality: Figure | None
    cost: Figure | None  # of `COST_PER` successful requests
    cost_note: str | None  # why there is none, or what it leaves out
    errors: Figure
    is_sound: bool  # it does not clearly fail more often than is allowed
    looks_good: bool  # every figure is within its line, though its interval may not be
    outcome: Outcome
    reason: str
    more_requests: int | None
    on_frontier: bool = False

    def as_row(self) -> dict[str, Any]:
        row = {"variant": self.label, "values": dict(self.values), "requests": self.requests}
        figures = {
            ("latency", "_ms"): self.latency,
            ("quality", ""): self.quality,
            ("cost", f"_per_{COST_PER}"): self.cost,
            ("error_rate", ""): self.errors,
        }
        for (name, unit), figure in figures.items():
            row |= {
                f"{name}{unit}": figure and figure.value,
                f"{name}_low{unit}": figure and figure.low,
                f"{name}_high{unit}": figure and figure.high,
                f"{name}_requests": figure.requests if figure else 0,
            }
        rest = "on_frontier", "outcome", "reason", "more_requests", "cost_note", "load_run", "where"
        return row | {name: getattr(self, name) for name in rest}


@dataclass(frozen=True, kw_only=True)
class Frontier:
    action: str
    by: tuple[str, ...]
    terms: Terms
    variants: list[Variant]  # the best first
    verdict: Conclusion
    prefer: Preference
    summary: str
    more_requests: int | None
    scores: tuple[str, ...]  # those that the requests have
    currency: str | None
    is_matrix: bool
    simulated: bool
    window: str
    notes: tuple[str, ...]

    @property
    def recommended(self) -> Variant | None:
        return next((each for each in self.variants if each.outcome == "recommended"), None)

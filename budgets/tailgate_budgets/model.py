"""Budgets once they have been read: times in milliseconds, rates as fractions."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

ColdStarts = Literal["include", "exclude"]
AlertKind = Literal["breach", "regression", "burn_rate"]
DestinationType = Literal["webhook", "slack", "alertmanager"]

DEFAULT_PERCENTILE = 95.0
MAX = 100.0
TOKEN_METRICS = ("ttft", "time_per_token")
SCORE_METRIC = "score:"  # and the score's name
RATE_KEYS = {"error_rate": "max_errors", "escalation_rate": "max_escalations"}


@dataclass(frozen=True)
class Budget:
    """One judged line: a ceiling on a metric of an action or its step, or a floor on a score."""

    action: str
    step: str | None
    metric: str  # "duration", "ttft", "time_per_token", one of `RATE_KEYS`, or "score:NAME"
    percentile: float | None  # 95.0, not 0.95; 100 is the maximum; None on a rate or score
    target: float
    unit: str  # "ms", "rate" or "score"
    source: str  # "file" or "code"

    @property
    def is_floor(self) -> bool:
        return self.unit == "score"

    @property
    def score(self) -> str | None:
        """The name of the score whose mean a floor is on."""
        return self.metric.removeprefix(SCORE_METRIC) if self.is_floor else None

    def room(self, value: float) -> float:
        """How far `value` is on the right side of the target; negative on the wrong side."""
        return value - self.target if self.is_floor else self.target - value

    @property
    def label(self) -> str:
        """What is judged, such as `p95`, `ttft p95`, `max`, `error rate` or `recall score`."""
        if self.is_floor:
            return f"{self.score} score"
        metric = self.metric.replace("_", " ")
        if self.percentile is None:
            return metric
        rank = percentile_key(self.percentile)
        return rank if self.metric == "duration" else f"{metric} {rank}"


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Rule(_Model):
    """Gives spans from other instrumentation a step. In a glob only `*` and `?` are special."""

    span: str
    service: str | None = None
    step: str


class ActionBudget(_Model):
    """An action's lines, its steps' included, and which of its requests they judge."""

    lines: tuple[Budget, ...] = ()
    optional: bool = False
    service: str | None = None
    where: str | None = None
    abandon_after_ms: PositiveFloat | None = None
    cold_starts: ColdStarts | None = None  # None inherits the file's


class Destination(_Model):
    """Where alerts go, and which. It names the variables that hold its secrets."""

    name: str
    type: DestinationType
    url: str | None = None
    url_env: str | None = None
    token_env: str | None = None
    on: tuple[AlertKind, ...] = ("breach", "regression", "burn_rate")
    actions: tuple[str, ...] | None = None  # None is all

    def wants(self, kind: AlertKind, action: str) -> bool:
        return kind in self.on and (self.actions is None or action in self.actions)


class BurnRule(_Model):
    """Fires when both windows hold `factor` times the share of bad requests that is allowed."""

    long_ms: PositiveFloat
    short_ms: PositiveFloat
    factor: PositiveFloat
    min_requests: int = 50  # in the long window


_USUAL_BURN_RATES = (
    BurnRule(long_ms=3_600_000, short_ms=300_000, factor=6),
    BurnRule(long_ms=6 * 3_600_000, short_ms=1_800_000, factor=3),
)


class Retention(_Model):
    """How long and how much a server keeps. Infinity is no limit."""

    spans_ms: PositiveFloat = 14 * 86_400_000.0
    facts_ms: PositiveFloat = 90 * 86_400_000.0
    max_bytes: PositiveFloat = 20e9


class Budgets(_Model):
    """A budgets file. `Budgets()` is what applies when there is none."""

    window_ms: PositiveFloat = 24 * 3_600_000.0
    environment: str | None = None
    cold_starts: ColdStarts = "include"
    min_regression: PositiveFloat = 0.05
    rules: list[Rule] = Field(default_factory=list)
    actions: dict[str, ActionBudget] = Field(default_factory=dict)
    alerts: tuple[Destination, ...] = ()
    burn_rates: tuple[BurnRule, ...] = _USUAL_BURN_RATES
    dashboard_url: str | None = None
    retention: Retention = Retention()
    drop_attributes: tuple[str, ...] = ()
    warnings: list[str] = Field(default_factory=list)
    path: Path | None = None

    def lines(self) -> list[Budget]:
        """Every judged line, in the file's order."""
        return [line for action in self.actions.values() for line in action.lines]


def percentile_key(percentile: float) -> str:
    return "max" if percentile == MAX else f"p{percentile:.10g}"


def own_lines(lines: Iterable[Budget], metric: str | None = None) -> list[Budget]:
    """Of an action's lines, those on the action itself and not on a step."""
    return [line for line in lines if line.step is None and metric in (None, line.metric)]


def budgeted_percentiles(lines: Iterable[Budget], metric: str = "duration") -> list[float]:
    """Those that an action's own lines name, other than the maximum; or else p95."""
    ranks = (line.percentile for line in own_lines(lines, metric))
    return [rank for rank in ranks if rank and rank != MAX] or [DEFAULT_PERCENTILE]


def main_percentile(lines: Iterable[Budget], metric: str = "duration") -> float:
    """The one at which an action's bare values are judged, and its figures shown."""
    return budgeted_percentiles(lines, metric)[0]

"""Budgets once they have been read: times in milliseconds, rates as fractions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from tailgate_budgets.patterns import is_pattern, stands_for

ColdStarts = Literal["include", "exclude"]
AlertKind = Literal["breach", "regression", "burn_rate"]
DestinationType = Literal["webhook", "slack", "alertmanager"]

DEFAULT_PERCENTILE = 95.0
MAX = 100.0
TOKEN_METRICS = ("ttft", "time_per_token")
SCORE_METRIC = "score:"  # and the score's name
RATE_KEYS = {"error_rate": "max_errors", "escalation_rate": "max_escalations"}
COUNT_METRICS = ("model_calls", "tool_calls", "input_tokens", "output_tokens")
STEP_METRICS = {"per_call": "ms", "calls": "count"}  # besides a step's duration, with their units
CACHE_HITS = "cache_hit_rate"
# The duration, less an allowance for each output token. Users know it as `duration`.
NET_DURATION = "net_duration"

_COLUMNS = ("action", "step", "metric", "percentile", "target", "unit", "source", "segment")


@dataclass(frozen=True)
class Budget:
    """One judged line: a metric, the requests that it is taken over, and a ceiling or a floor."""

    action: str
    step: str | None
    metric: str  # "duration", "ttft", "longest_gap", "score:NAME", or one of those named above
    percentile: float | None  # 95.0, not 0.95; 100 is the maximum; None on a rate or score
    target: float
    unit: str  # "ms", "count", "rate" or "score"
    source: str  # "file" or "code"
    segment: str | None = None  # such as "enterprise" or "region=eu"; None is the whole action
    per_token_ms: float = 0  # the allowance of a `NET_DURATION`
    peers: int = 0  # on a value of `per`: how many such lines share the chance of a false breach

    @property
    def is_floor(self) -> bool:
        return self.unit == "score" or self.metric == CACHE_HITS

    @property
    def public_metric(self) -> str:
        return "duration" if self.metric == NET_DURATION else self.metric

    def as_row(self) -> dict[str, Any]:
        """As the view `budgets` has it."""
        row = {name: getattr(self, name) for name in _COLUMNS}
        return row | {"metric": self.public_metric}

    @property
    def score(self) -> str | None:
        """The name of the score whose mean a floor is on."""
        return self.metric.removeprefix(SCORE_METRIC) if self.unit == "score" else None

    def room(self, value: float) -> float:
        """How far `value` is on the right side of the target; negative on the wrong side."""
        return value - self.target if self.is_floor else self.target - value

    @property
    def label(self) -> str:
        """What is judged, such as `p95`, `ttft p95`, `error rate` or `enterprise p95`."""
        return f"{self.segment} {self._measure}" if self.segment else self._measure

    @property
    def _measure(self) -> str:
        if self.score:
            return f"{self.score} score"
        metric = self.metric.replace("_", " ")
        if self.percentile is None:
            return metric
        rank = percentile_key(self.percentile)
        return rank if self.public_metric == "duration" else f"{metric} {rank}"


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TailSampling(_Model):
    """A sampler kept every trace longer than `over_ms`, and the share `rest` of the others."""

    over_ms: PositiveFloat
    rest: PositiveFloat
    errors: bool = False  # it also kept every trace with an error
    head: PositiveFloat = 1  # the share that an earlier sampler kept, and wrote as a weight
    since_s: float | None = None  # after the epoch
    environment: str | None = None
    action: str | None = None  # a name or a pattern; None is the whole file's


class Rule(_Model):
    """Says what some spans are. In a pattern only `*` and `?` are special."""

    span: str = "*"
    service: str | None = None
    attributes: tuple[tuple[str, str], ...] = ()  # keys, and patterns for their values
    # One of these four:
    step: str | None = None
    action: str | None = None  # each such span is a request
    pause: bool = False  # it is a wait for a person
    ignore: bool = False  # neither it nor anything inside it is a request
    from_enqueue: bool = False  # the action starts when its producer's span ended
    sampling: TailSampling | None = None  # in place of all the above: it shapes facts as they do


class LatencyCost(_Model):
    """The user's own figures: a request is worth `value`, and loses `loss` of it each `per_ms`."""

    value: PositiveFloat
    loss: PositiveFloat
    per_ms: PositiveFloat
    currency: str | None = None


class ActionBudget(_Model):
    """The lines of an action or a segment, its steps' included, and which requests they judge."""

    lines: tuple[Budget, ...] = ()
    optional: bool = False
    service: str | None = None
    where: str | None = None
    abandon_after_ms: PositiveFloat | None = None
    cold_starts: ColdStarts | None = None  # None inherits the file's
    window_ms: PositiveFloat | None = None  # likewise
    objective_ms: PositiveFloat | None = None  # the period of its error budget
    latency_cost: LatencyCost | None = None
    tail_sampling: TailSampling | None = None  # applied through `Budgets.rules`
    per: tuple[str, ...] = ()  # columns or attributes, each of whose values is also judged alone
    segments: dict[str, "ActionBudget"] = Field(default_factory=dict)
    file: str | None = None  # the included file that it stands in

    def all_lines(self) -> list[Budget]:
        return [*self.lines, *(line for each in self.segments.values() for line in each.lines)]

    def named(self, action: str) -> "ActionBudget":
        """A pattern's budget, for one action that it matches."""
        lines = tuple(replace(line, action=action) for line in self.lines)
        segments = {name: each.named(action) for name, each in self.segments.items()}
        return self.model_copy(update={"lines": lines, "segments": segments})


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
        is_wanted = self.actions is None or any(stands_for(each, action) for each in self.actions)
        return kind in self.on and is_wanted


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
    rollups_ms: PositiveFloat = 400 * 86_400_000.0

    @property
    def stated_max_bytes(self) -> float:
        """The usual limit suits one disk, and would empty a lake."""
        return self.max_bytes if "max_bytes" in self.model_fields_set else float("inf")


class Budgets(_Model):
    """A budgets file. `Budgets()` is what applies when there is none."""

    window_ms: PositiveFloat = 24 * 3_600_000.0
    environment: str | None = None
    cold_starts: ColdStarts = "include"
    min_regression: PositiveFloat = 0.05
    tail_sampling: TailSampling | None = None  # applied through `rules`
    rules: list[Rule] = Field(default_factory=list)
    actions: dict[str, ActionBudget] = Field(default_factory=dict)
    alerts: tuple[Destination, ...] = ()
    burn_rates: tuple[BurnRule, ...] = _USUAL_BURN_RATES
    dashboard_url: str | None = None
    trace_url: str | None = None
    retention: Retention = Retention()
    drop_attributes: tuple[str, ...] = ()
    warnings: list[str] = Field(default_factory=list)
    path: Path | None = None
    include: tuple[str, ...] = ()

    def lines(self) -> list[Budget]:
        """Every judged line, in the file's order."""
        return [line for action in self.actions.values() for line in action.all_lines()]

    def parts(self) -> list[ActionBudget]:
        """Every action and every segment."""
        return [part for each in self.actions.values() for part in (each, *each.segments.values())]

    def for_actions(self, seen: Sequence[str]) -> dict[str, ActionBudget]:
        """`actions`, with each pattern replaced by those of `seen` for which it is the closest.

        One that matches nothing stays, and so has no data.
        """
        patterns = [name for name in self.actions if is_pattern(name) and name not in seen]
        patterns.sort(key=lambda pattern: -len(pattern.replace("*", "")))
        matched: dict[str, list[str]] = {}
        for action in sorted(seen) if patterns else ():
            matching = [pattern for pattern in patterns if stands_for(pattern, action)]
            for pattern in matching:
                matched.setdefault(pattern, [])
            if matching and action not in self.actions:
                matched[matching[0]].append(action)
        return {
            action: budget.named(action) if name in matched else budget
            for name, budget in self.actions.items()
            for action in matched.get(name, [name])
        }


def policy_for(rules: Iterable[Rule], action: str) -> TailSampling | None:
    """The action's own, else that of the closest pattern, else the file's."""
    policies = (rule.sampling for rule in rules if rule.sampling)
    return max(
        (each for each in policies if each.action is None or stands_for(each.action, action)),
        key=lambda each: (each.action == action, len((each.action or "").replace("*", ""))),
        default=None,
    )


def percentile_key(percentile: float) -> str:
    return "max" if percentile == MAX else f"p{percentile:.10g}"


def own_lines(lines: Iterable[Budget], metric: str | None = None) -> list[Budget]:
    """Of an action's lines, those on the action itself and not on a step."""
    return [line for line in lines if line.step is None and metric in (None, line.metric)]


def budgeted_percentiles(lines: Iterable[Budget], metric: str = "duration") -> list[float]:
    """Those that an action's own lines name, other than the maximum; or else p95."""
    ranks = (line.percentile for line in own_lines(lines) if line.public_metric == metric)
    return [rank for rank in ranks if rank and rank != MAX] or [DEFAULT_PERCENTILE]


def main_percentile(lines: Iterable[Budget], metric: str = "duration") -> float:
    """The one at which an action's bare values are judged, and its figures shown."""
    return budgeted_percentiles(lines, metric)[0]

"""What one load run should send, and for how long."""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from tailgate_budgets import TailgateError

MIN_RATE = 0.001
MAX_RATE = 20_000
MAX_SECONDS = 24 * 3600
MAX_REQUESTS = 2_000_000
MAX_IN_FLIGHT = 50_000
MAX_TIMEOUT_S = 3600
SPANS_PER_WRITE = 20_000

USUAL_PRECISION = 0.1
_USUAL_SECONDS = 300
_USUAL_WARM_UP_S = 5
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@:+-]{0,99}")  # it travels in `tracestate`

Function = Callable[..., Any]


def new_name() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


@dataclass(frozen=True, kw_only=True)
class Plan:
    target: str | Function  # a URL, `module:function`, or the function itself
    action: str | None = None  # by default from the route or the function's name
    name: str = field(default_factory=new_name)

    rate: float | None = None  # a second; with recorded arrivals, their mean is scaled to it
    arrivals: Literal["poisson", "constant"] | Sequence[float] = "poisson"  # or seconds, in order
    speed: float | None = None  # of recorded arrivals
    seed: int = 0

    # The run ends at the first of these. With none, it has the usual precision and time limit.
    duration_s: float | None = None
    requests: int | None = None
    precision: float | None = None  # the percentile's interval, as a share of it on each side
    warm_up_s: float | None = None

    method: str | None = None  # by default POST with a body, and GET without
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # never stored
    bodies: Sequence[Any] = ()  # taken in turn: JSON values, or bytes to send as they are

    timeout_s: float = 60
    max_in_flight: int = 10_000
    max_lag_ms: float | None = None  # at p99; by default it follows from the latency

    score: str | Function | None = None  # called as score(body, answer) after the run
    attributes: Mapping[str, Any] = field(default_factory=dict)  # on every request's span
    sweep: str | None = None  # its name; a run of a sweep stops early once it is overloaded

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name) or self.name == "latest":
            raise TailgateError(
                f"{self.name[:120]!r} cannot name a run; use up to 100 letters, digits, dots, "
                "dashes and underscores, other than `latest`"
            )
        if self.action is not None and not self.action.strip():
            raise TailgateError("--action is empty; name the action, or leave the option out")
        if self.replays and self.rate is not None and self.speed is not None:
            raise TailgateError("--rate and --speed both set the pace of a replay; keep one")
        if not self.replays and self.speed is not None:
            raise TailgateError("--speed needs a file of --arrivals; otherwise use --rate")
        if not self.replays and self.rate is None:
            raise TailgateError("say how many requests to send each second, as in --rate 10")
        _within("--rate", self.rate, MIN_RATE, MAX_RATE)
        _within("--speed", self.speed, 1e-6, 1e6)
        _within("--duration", self.duration_s, 0.001, MAX_SECONDS, " s")
        _within("--warm-up", self.warm_up_s, 0, MAX_SECONDS, " s")
        _within("--timeout", self.timeout_s, 0.001, MAX_TIMEOUT_S, " s")
        _within("--requests", self.requests, 1, MAX_REQUESTS)
        _within("--max-in-flight", self.max_in_flight, 1, MAX_IN_FLIGHT)
        _within("--precision", self.precision and self.precision * 100, 0.1, 100, "%")
        _within("the mean rate of the replay", self.mean_rate, 0, MAX_RATE, " a second")
        asked_s = (0 if self.requests else self.duration_s or 0) + self.warm_up
        if not self.replays and self.mean_rate * asked_s > MAX_REQUESTS:
            raise TailgateError(
                f"that is {self.mean_rate * asked_s:,.0f} requests, and a run may have "
                f"{MAX_REQUESTS:,}; lower --rate or --duration"
            )

    @property
    def each_body(self) -> Sequence[Any]:
        """None stands for no body."""
        return self.bodies or [None]

    @property
    def replays(self) -> bool:
        return not isinstance(self.arrivals, str)

    @property
    def recorded_rate(self) -> float:
        assert not isinstance(self.arrivals, str)
        return float((len(self.arrivals) - 1) / (self.arrivals[-1] - self.arrivals[0]))

    @property
    def mean_rate(self) -> float:
        return self.rate or self.recorded_rate * (self.speed or 1)

    @property
    def is_open_ended(self) -> bool:
        return not (self.duration_s or self.requests or self.replays)

    @property
    def longest_s(self) -> float:
        return self.duration_s or (_USUAL_SECONDS if self.is_open_ended else MAX_SECONDS)

    @property
    def wanted_precision(self) -> float | None:
        return self.precision or (USUAL_PRECISION if self.is_open_ended else None)

    @property
    def warm_up(self) -> float:
        if self.warm_up_s is not None:
            return self.warm_up_s
        most = self.requests or (len(self.arrivals) if self.replays else MAX_REQUESTS)
        return min(_USUAL_WARM_UP_S, self.longest_s / 5, most / self.mean_rate / 5)


def _within(what: str, value: float | None, least: float, most: float, unit: str = "") -> None:
    if value is not None and not least <= value <= most:
        raise TailgateError(
            f"{what} is {value:,.10g}{unit}; it must be from {least:,.10g} to {most:,.10g}{unit}"
        )

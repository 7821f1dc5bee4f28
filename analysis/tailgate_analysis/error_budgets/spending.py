"""Counts the bad requests of an action's `objective` period against those that it allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tailgate.durations import format_ms
from tailgate_analysis.error_budgets.allowances import allowance
from tailgate_analysis.selection import Traffic, window_start
from tailgate_analysis.stats import Floats
from tailgate_analysis.text import counted, show_moment
from tailgate_budgets import Budget
from tailgate_budgets.model import own_lines

_BUCKETS = 720  # an hour each, in 30 days
_RECENT = _BUCKETS // 30
_INCIDENT_RATE = 2  # times the allowance
_FEWEST_IN_INCIDENT = 5
_LONGEST_FORECAST = 12  # periods
_TICK = timedelta(microseconds=1)
_MOMENT = pl.Datetime("us", "UTC")
_SCHEMA: dict[str, Any] = (
    dict.fromkeys(("action", "segment", "metric"), pl.String)
    | dict.fromkeys(("percentile", "target"), pl.Float64)
    | {"unit": pl.String, "since": _MOMENT, "until": _MOMENT, "requests": pl.Int64, "bad": pl.Int64}
    | dict.fromkeys(("allowed", "spent", "remaining", "burn_rate"), pl.Float64)
    | {"runs_out_at": _MOMENT}
)


@dataclass(frozen=True)
class Incident:
    since: datetime
    until: datetime
    bad: float
    spent: float  # of the period's allowance


@dataclass(frozen=True)
class ErrorBudget:
    line: Budget
    since: datetime
    until: datetime
    requests: Floats  # in each bucket, weighted for sampling
    bad: Floats

    @property
    def width(self) -> timedelta:
        return _width(self.since, self.until)

    @cached_property
    def allowed(self) -> float:
        return round(allowance(self.line) * float(self.requests.sum()), 9)

    @property
    def spent(self) -> float | None:
        return float(self.bad.sum()) / self.allowed if self.allowed else None

    @property
    def burn_rate(self) -> float | None:
        """In the last thirtieth of the period. 1 spends just what new requests add."""
        allowed = allowance(self.line) * float(self.requests[-_RECENT:].sum())
        return float(self.bad[-_RECENT:].sum()) / allowed if allowed else None

    @property
    def left(self) -> Floats:
        """The share of the allowance that remains after each bucket."""
        return 1 - np.cumsum(self.bad) / (self.allowed or 1)

    @property
    def runs_out_at(self) -> datetime | None:
        """When it did, or will at the recent rate. None if new requests add to it faster."""
        if (self.spent or 0) >= 1:
            return min(
                self.since + self.width * (int(np.argmax(self.left <= 1e-9)) + 1), self.until
            )
        excess = self.bad[-_RECENT:].sum() - allowance(self.line) * self.requests[-_RECENT:].sum()
        if excess <= 0:
            return None
        # A young store has traffic in only some of the recent buckets.
        recent = min(_RECENT, _BUCKETS - int(np.argmax(self.requests > 0)))
        buckets = float((self.allowed - self.bad.sum()) / excess * recent)
        return self.until + self.width * buckets if buckets < _LONGEST_FORECAST * _BUCKETS else None

    @property
    def incidents(self) -> list[Incident]:
        """Runs of buckets that spent at twice the allowed rate or more; the costliest first."""
        busy = np.flatnonzero(self.requests)
        burning = self.bad[busy] >= _INCIDENT_RATE * allowance(self.line) * self.requests[busy]
        edges = np.flatnonzero(np.diff(burning, prepend=False, append=False)).reshape(-1, 2)
        found = []
        for first, last in zip(busy[edges[:, 0]], busy[edges[:, 1] - 1] + 1, strict=True):
            if (bad := float(self.bad[first:last].sum())) >= _FEWEST_IN_INCIDENT:
                since, until = (self.since + self.width * int(end) for end in (first, last))
                found.append(Incident(since, min(until, self.until), bad, bad / self.allowed))
        return sorted(found, key=lambda incident: -incident.bad)

    @property
    def summary(self) -> str:
        period = format_ms((self.until - self.since).total_seconds() * 1000)
        subject = f"The {period} error budget of {self.line.label}"
        if self.spent is None:
            return f"{subject} has no requests."
        # With less history than the period, the allowance is still small.
        idle = int(np.argmax(self.requests > 0))
        young = f" since {show_moment(self.since + self.width * idle)}" if idle > _RECENT else ""
        return (
            f"{subject} is {self.spent:.0%} spent: {counted(self.bad.sum(), 'bad request')}, of "
            f"{self.allowed:,.0f} allowed in {self.requests.sum():,.0f}{young}. {self.outlook}"
        )

    @property
    def outlook(self) -> str:
        if not (end := self.runs_out_at):
            return "At the recent rate it lasts."
        when = "It ran out by" if (self.spent or 0) >= 1 else "At the recent rate it runs out"
        return f"{when} {show_moment(end)}."

    def as_row(self) -> dict[str, Any]:
        row = self.line.as_row() | {
            "requests": round(self.requests.sum()),
            "bad": round(self.bad.sum()),
            "remaining": self.allowed - float(self.bad.sum()),
        }
        return {name: row[name] if name in row else getattr(self, name) for name in _SCHEMA}


def error_budgets(traffic: Traffic, action: str | None = None) -> list[ErrorBudget]:
    """For each own line of the actions and segments that have an `objective`."""
    action = action or traffic.selection.action
    lines = traffic.budgets.with_segments(action) if action else traffic.budgets.lines
    return [] if traffic.scope.load_run else list(_counted(traffic, own_lines(lines)))


def error_budgets_view(traffic: Traffic) -> pl.DataFrame:
    return pl.DataFrame([each.as_row() for each in error_budgets(traffic)], _SCHEMA)


def _counted(traffic: Traffic, lines: list[Budget]) -> Iterator[ErrorBudget]:
    for line in filter(allowance, lines):
        part = traffic.of_segment(line.segment)
        if not (period_ms := part.options(line.action).objective_ms):
            continue
        extent = traffic.scope.extent
        until = traffic.scope.until or (extent[1] + _TICK if extent else datetime.now(UTC))
        since = window_start(until, period_ms)
        chosen = part.filter(line.action).between(since, until)
        whole = traffic.scope.changed_to(chosen, traffic.reader)
        # Rollups move a bucket's edges by some minutes, which is needless for few requests.
        chosen = chosen if whole.needs_rollups else replace(chosen, exact=True)
        found = traffic.reader.spending(chosen, [line], since, _width(since, until))
        bucket = found["bucket"].to_numpy()
        totals = (
            np.bincount(bucket, found[name], _BUCKETS).astype(float)
            for name in ("weight", "bad_weight")
        )
        yield ErrorBudget(line, since, until, *totals)


def _width(since: datetime, until: datetime) -> timedelta:
    return -((since - until) // _BUCKETS) or _TICK  # rounded up

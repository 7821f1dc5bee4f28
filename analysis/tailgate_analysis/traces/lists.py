"""Finds single requests: a page of a list, the neighbours of one, examples near a percentile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from tailgate_analysis.selection import Source, Traffic
from tailgate_analysis.stats import percentile
from tailgate_analysis.text import moment_at
from tailgate_sql.read import Filter, Reader, all_of, any_of, compare, equal, known

ORDERS = {
    "slowest": "-duration_ms",
    "newest": "-started_at",
    "fastest": "duration_ms",
    "oldest": "started_at",
}

Request = dict[str, Any]

_LISTED = (
    *("trace_id", "span_id", "action", "release", "started_at", "duration_ms", "ttft_ms"),
    *("status", "rejected", "cold_start", "phase_source", "step_ids", "step_critical"),
    *("model_calls", "tool_calls", "input_tokens"),
)


@dataclass(frozen=True)
class Listing:
    """Which of a selection's requests, in what order."""

    action: str | None = None
    status: str | None = None
    at_least_ms: float | None = None
    order: str = "slowest"
    at_most_ms: float | None = None
    session: str | None = None  # all of its requests, whatever the selection

    def filter(self, traffic: Traffic) -> Filter:
        if self.session:
            return Filter().where(session_id=self.session)
        chosen = traffic.filter(self.action) if self.action else traffic.scope.filter
        return chosen.where(
            equal(status=self.status) if self.status else None,
            compare("duration_ms", ">=", self.at_least_ms) if self.at_least_ms else None,
            None if self.at_most_ms is None else compare("duration_ms", "<=", self.at_most_ms),
        )


def count_requests(traffic: Traffic, listing: Listing) -> int:
    return traffic.reader.count(listing.filter(traffic))


def list_requests(traffic: Traffic, listing: Listing, limit: int, offset: int = 0) -> list[Request]:
    order = ORDERS[listing.order]
    order_by = (order, "-span" if order.startswith("-") else "span")
    chosen = listing.filter(traffic)
    return requests_with_steps(
        traffic.reader, chosen, order_by=order_by, limit=limit, offset=offset
    )


def requests_with_steps(reader: Reader, chosen: Filter, **options: Any) -> list[Request]:
    """Each has `steps`: the critical milliseconds of each step, in the order they began."""
    rows, names = reader.requests(chosen, *_LISTED, **options).rows(named=True), reader.step_names()
    for row in rows:
        times = zip(row.pop("step_ids"), row.pop("step_critical"), strict=True)
        row["steps"] = {names[step]: ns / 1e6 for step, ns in times}
    return rows


def neighbours(
    traffic: Traffic, listing: Listing, request: Request
) -> tuple[Request | None, Request | None]:
    """The requests before and after where `request` stands, or would stand, in the list."""
    column, span = ORDERS[listing.order].removeprefix("-"), int(request["span_id"], 16)

    def beside(sign: Literal["<", ">"]) -> Request | None:
        ties = all_of(compare(column, "=", request[column]), compare("span", sign, span))
        beyond = listing.filter(traffic).where(any_of(compare(column, sign, request[column]), ties))
        order_by = (f"-{column}", "-span") if sign == "<" else (column, "span")
        return _first(traffic.reader, beyond, order_by)

    lower, higher = beside("<"), beside(">")
    return (higher, lower) if ORDERS[listing.order].startswith("-") else (lower, higher)


def example_near(
    traffic: Traffic, action: str, percent: float, metric: str = "duration"
) -> Request | None:
    """The request whose `duration` or `ttft` is that percentile."""
    if percent == 100:
        timed = traffic.filter(action).where(known(metric))
        return _first(traffic.reader, timed, [f"-{metric}", "-started_at"])
    sample = traffic.sample(action)
    value = percentile(sample.metric(metric), percent, sample.weights)
    if value is None:
        return None
    began = moment_at(sample.started_us[sample.metric(metric) == value][-1])
    return _first(
        traffic.reader, sample.filter.where(compare(metric, "=", value), started_at=began)
    )


def only(request: Request) -> Filter:
    return Filter().where(**{key: request[key] for key in ("started_at", "trace_id", "span_id")})


def steps_of(source: Source, request: Request) -> pl.DataFrame:
    return source.reader.steps(only(request))


def _first(reader: Reader, chosen: Filter, order_by: Sequence[str] = ()) -> Request | None:
    found = reader.requests(chosen, "trace_id", "span_id", order_by=order_by, limit=1)
    return found.row(0, named=True) if len(found) else None

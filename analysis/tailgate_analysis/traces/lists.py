"""Finds single requests: a page of a list, the neighbours of one, examples near a percentile."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from tailgate_analysis.selection.scope import all_of
from tailgate_analysis.selection.source import Source
from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.stats.percentiles import percentile
from tailgate_analysis.text.moments import moment_at
from tailgate_sql.read.catalog import step_names
from tailgate_sql.text import literal

ORDERS = {
    "slowest": "duration_ms DESC",
    "newest": "started_at DESC",
    "fastest": "duration_ms",
    "oldest": "started_at",
}

Request = dict[str, Any]


@dataclass(frozen=True)
class Listing:
    """Which of a selection's requests, in what order."""

    action: str | None = None
    status: str | None = None
    at_least_ms: float | None = None
    order: str = "slowest"
    at_most_ms: float | None = None


def count_requests(traffic: Traffic, listing: Listing) -> int:
    return int(traffic.source.frame(f"SELECT count(*) {_rows(traffic, listing)}").item())


def list_requests(traffic: Traffic, listing: Listing, limit: int, offset: int = 0) -> list[Request]:
    """Each has `steps`: the critical milliseconds of each step, in the order they began."""
    rows = traffic.source.frame(f"""
        SELECT trace_id, span_id, action, release, started_at, duration_ms, ttft_ms, status,
            cold_start, phase_source, _step_ids, _step_critical_ns
        {_rows(traffic, listing)} ORDER BY {_order(listing)} LIMIT {limit:d} OFFSET {offset:d}
    """).rows(named=True)
    names = step_names(traffic.source)
    for row in rows:
        times = zip(row.pop("_step_ids"), row.pop("_step_critical_ns"), strict=True)
        row["steps"] = {names[step]: ns / 1e6 for step, ns in times}
    return rows


def neighbours(
    traffic: Traffic, listing: Listing, request: Request
) -> tuple[Request | None, Request | None]:
    """The requests before and after where `request` stands, or would stand, in the list."""
    column, _, descending = ORDERS[listing.order].partition(" ")
    here = literal(request[column]) if column == "started_at" else f"'{request[column]!r}'::DOUBLE"
    span = f"{int(request['span_id'], 16)}::UBIGINT"

    def beside(downwards: bool) -> Request | None:
        sign, direction = ("<", "DESC") if downwards else (">", "")
        found = traffic.source.frame(f"""
            SELECT trace_id, span_id {_rows(traffic, listing)}
                AND ({column} {sign} {here} OR {column} = {here} AND _span_id {sign} {span})
            ORDER BY {column} {direction}, _span_id {direction} LIMIT 1
        """)
        return found.row(0, named=True) if len(found) else None

    return beside(not descending), beside(bool(descending))


def example_near(
    traffic: Traffic, action: str, percent: float, metric: str = "duration"
) -> Request | None:
    """The request whose `duration` or `ttft` is that percentile."""
    sample = traffic.sample(action)
    value = percentile(sample.metric(metric), percent, sample.weights)
    if value is None:
        return None
    column = {"duration": "duration_ms", "ttft": "ttft_ms"}[metric]
    began = moment_at(sample.started_us[sample.metric(metric) == value][-1])
    found = traffic.source.frame(f"""
        SELECT trace_id, span_id FROM requests
        WHERE started_at = {literal(began)} AND {traffic.condition(action)}
        ORDER BY abs({column} - {literal(value)}) LIMIT 1
    """)
    return found.row(0, named=True) if len(found) else None


def steps_of(source: Source, request: Request) -> pl.DataFrame:
    """The request's rows of `request_steps`, longest first."""
    same = (f"{key} = {literal(request[key])}" for key in ("started_at", "trace_id", "span_id"))
    return source.frame(f"""
        SELECT step, critical_ms, wall_ms, calls FROM request_steps WHERE {all_of(*same)}
        ORDER BY critical_ms DESC, step
    """)


def listed_condition(traffic: Traffic, listing: Listing) -> str:
    least, most = listing.at_least_ms, listing.at_most_ms
    return all_of(
        traffic.condition(listing.action) if listing.action else traffic.scope.condition,
        listing.status and f"status = {literal(listing.status)}",
        f"duration_ms >= {literal(least)}" if least else None,
        None if most is None else f"duration_ms <= {literal(most)}",
    )


def _rows(traffic: Traffic, listing: Listing) -> str:
    return f"FROM _request_rows WHERE {listed_condition(traffic, listing)}"


def _order(listing: Listing) -> str:
    order = ORDERS[listing.order]
    return f"{order}, _span_id {order.partition(' ')[2]}"

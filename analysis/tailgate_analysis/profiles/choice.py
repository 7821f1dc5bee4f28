"""Which requests a profile covers."""

from dataclasses import dataclass

import polars as pl

from tailgate_analysis.selection.scope import all_of
from tailgate_analysis.selection.source import Source
from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.stats.percentiles import percentile
from tailgate_analysis.traces.lists import Listing, Request, listed_condition
from tailgate_budgets import Budget
from tailgate_sql.text import literal

MOST_REQUESTS = 4000


@dataclass(frozen=True)
class Choice:
    source: Source
    action: str
    condition: str  # SQL over `_request_rows`
    matching: int
    part: pl.DataFrame  # some of them, by `lot`: a random order that their ids fix
    slow_from_ms: float | None = None
    budget: Budget | None = None  # the one that they exceed


def all_requests(traffic: Traffic, action: str, listing: Listing) -> Choice:
    return _choose(traffic.source, action, listed_condition(traffic, listing))


def slow_requests(
    traffic: Traffic, action: str, listing: Listing, by_budget: bool = True
) -> Choice:
    """Those over the action's tightest budget; if there are none, those from p95 up."""
    source, condition = traffic.source, listed_condition(traffic, listing)
    lines = [b for b in traffic.budgets.of(action) if b.step is None and b.metric == "duration"]
    # Half of all requests may exceed a median's budget.
    budget = min(lines, key=lambda line: (line.percentile == 50, line.target), default=None)
    if budget and by_budget:
        over = all_of(condition, f"duration_ms > {literal(budget.target)}")
        if (choice := _choose(source, action, over, budget.target, budget)).matching:
            return choice
    rows = source.frame(f"SELECT duration_ms, weight FROM _request_rows WHERE {condition}")
    weights = rows["weight"].to_numpy() if rows["weight"].min() != rows["weight"].max() else None
    p95 = percentile(rows["duration_ms"].to_numpy(), 95, weights) or 0.0
    return _choose(source, action, all_of(condition, f"duration_ms >= '{p95!r}'::DOUBLE"), p95)


def one_request(source: Source, request: Request) -> Choice:
    same = (f"{key} = {literal(request[key])}" for key in ("started_at", "trace_id", "span_id"))
    return _choose(source, request["action"], all_of(*same))


def _choose(
    source: Source,
    action: str,
    condition: str,
    slow_from_ms: float | None = None,
    budget: Budget | None = None,
) -> Choice:
    matching = source.frame(f"SELECT count(*) FROM _request_rows WHERE {condition}").item()
    # The bound on the hash spares sorting them all.
    share = min(1.2 * MOST_REQUESTS / (matching or 1), 1)
    part = source.frame(f"""
        SELECT _batch AS batch, _trace_lo AS trace, _span_id AS request, weight,
            hash(_trace_lo, _span_id) AS lot
        FROM (FROM _request_rows WHERE {condition})
        WHERE lot <= {min(int(share * 2**64), 2**64 - 1)}::UBIGINT
        ORDER BY lot LIMIT {MOST_REQUESTS}
    """)
    return Choice(source, action, condition, matching, part, slow_from_ms, budget)

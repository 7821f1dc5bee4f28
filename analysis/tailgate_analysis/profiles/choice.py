"""Which requests a profile covers."""

from dataclasses import dataclass, replace

import polars as pl

from tailgate_analysis.selection import MOST_EXACT, Slow, Source, Traffic, slow_limit
from tailgate_analysis.stats import percentile
from tailgate_analysis.traces import Listing, Request, only
from tailgate_sql.read import KEYS, Filter, Reader, compare

MOST_REQUESTS = 4000


@dataclass(frozen=True)
class Choice:
    reader: Reader
    action: str
    filter: Filter
    matching: int
    part: pl.DataFrame  # some of them, in the `random` order that their ids fix
    slow: Slow | None = None  # set if they are the action's slow requests
    p95_ms: float | None = None  # set if they are instead those from p95 up

    @property
    def slow_from_ms(self) -> float | None:
        return self.slow.limit_ms if self.slow else self.p95_ms


def all_requests(traffic: Traffic, action: str, listing: Listing) -> Choice:
    return _choose(traffic.reader, action, listing.filter(traffic))


def slow_requests(traffic: Traffic, action: str, listing: Listing) -> Choice:
    """If none is slow, those from p95 up, so that there is something to see."""
    if slow := slow_limit(traffic, action):
        over = listing.filter(traffic).where(compare("duration", ">", slow.limit_ms))
        if (choice := _choose(traffic.reader, action, over)).matching:
            return replace(choice, slow=slow)
    return slowest_requests(traffic, action, listing)


def slowest_requests(traffic: Traffic, action: str, listing: Listing) -> Choice:
    chosen = listing.filter(traffic)
    some = chosen.sampled(traffic.reader.count(chosen), MOST_EXACT)
    rows = traffic.reader.requests(some, "duration", "weight")
    weights = rows["weight"].to_numpy() if rows["weight"].min() != rows["weight"].max() else None
    p95 = percentile(rows["duration"].to_numpy(), 95, weights) or 0.0
    choice = _choose(traffic.reader, action, chosen.where(compare("duration", ">=", p95)))
    return replace(choice, p95_ms=p95)


def one_request(source: Source, request: Request) -> Choice:
    return _choose(source.reader, request["action"], only(request))


def _choose(reader: Reader, action: str, chosen: Filter) -> Choice:
    matching = reader.count(chosen)
    enough = reader.few(chosen, matching, 3 * MOST_REQUESTS)  # which spares sorting them all
    part = reader.requests(
        enough, *KEYS, "weight", "random", order_by=["random"], limit=MOST_REQUESTS
    )
    return Choice(reader, action, chosen, matching, part.rename({"span": "request"}))

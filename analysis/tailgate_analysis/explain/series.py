"""An action's percentiles over time, and when its releases arrived."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from tailgate_analysis.selection import Traffic

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_ROUND_SECONDS = (
    *(1, 2, 5, 10, 15, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12)),
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FEWEST_BUCKETS = 12
_REQUESTS_PER_BUCKET = 20


@dataclass(frozen=True)
class Series:
    """Equal buckets of time. A bucket without traffic has None for each percentile."""

    starts: list[datetime]
    middles: list[datetime]  # when its requests began, on average
    width: timedelta
    requests: list[int]
    values: dict[float, list[float | None]]  # by percentile

    def above(self, percent: float, limit: float) -> tuple[int, int]:
        """In how many buckets the percentile is over the limit, and how many have traffic."""
        values = [value for value in self.values[percent] if value is not None]
        return sum(value > limit for value in values), len(values)


def over_time(
    traffic: Traffic,
    action: str,
    percents: Sequence[float],
    metric: str = "duration",
    buckets: int = 96,
) -> Series:
    """About `buckets` round intervals, or fewer where traffic is thin."""
    if not (extent := traffic.scope.extent):
        return Series([], [], timedelta(), [], {percent: [] for percent in percents})
    sample = traffic.sample(action)
    width = bucket_width(extent[1] - extent[0], len(sample), buckets)
    first, last = ((moment - _EPOCH) // width for moment in extent)
    weighs = sample.weights is not None
    rows = traffic.reader.percentiles_over_time(sample.filter, metric, percents, width, weighs)
    found = {bucket: rest for bucket, *rest in rows.rows()}
    starts = {bucket: _EPOCH + bucket * width for bucket in range(first, last + 1)}
    filled = [
        found.get(bucket, (start.timestamp(), 0, [None] * len(percents)))
        for bucket, start in starts.items()
    ]
    return Series(
        list(starts.values()),
        [_EPOCH + timedelta(seconds=began) for began, _, _ in filled],
        width,
        [count for _, count, _ in filled],
        {percent: [values[i] for _, _, values in filled] for i, percent in enumerate(percents)},
    )


def release_starts(traffic: Traffic, action: str) -> list[tuple[str, datetime]]:
    """When each release after the selection's first began to serve the action."""
    seen = traffic.scope.of(action).counts.drop_nulls("release")
    firsts = seen.group_by("release").agg(pl.col("first").min()).sort("first", "release")
    return [(release, moment) for release, moment in firsts.rows()[1:]]


def series_query(traffic: Traffic, action: str, series: Series, metric: str = "duration") -> str:
    queries = traffic.chart_queries(action)
    return queries.percentiles_over_time(metric, list(series.values), series.width)


def bucket_width(length: timedelta, requests: int, buckets: int) -> timedelta:
    least = length / min(buckets, max(requests // _REQUESTS_PER_BUCKET, _FEWEST_BUCKETS))
    fitting = (seconds for seconds in _ROUND_SECONDS if seconds >= least.total_seconds())
    return timedelta(seconds=next(fitting, (least.days + 1) * _DAY))

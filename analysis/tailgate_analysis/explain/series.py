"""An action's percentiles over time, and when its releases arrived."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tailgate_analysis.selection import Sample, Traffic, round_width

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MINUTE = timedelta(minutes=1)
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
    if not (extent := traffic.scope.of(action).extent):
        return Series([], [], timedelta(), [], {percent: [] for percent in percents})
    width = bucket_width(traffic, action, extent[1] - extent[0], buckets)
    first, last = ((moment - _EPOCH) // width for moment in extent)
    sample = traffic.measured(action, metric, width)
    if sample.bins:
        found = dict(_from_rollups(sample, metric, percents, width))
    else:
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


def _from_rollups(
    sample: Sample, metric: str, percents: Sequence[float], width: timedelta
) -> Iterator[tuple[int, Any]]:
    whole = sample.distribution(sample.metric(metric))
    assert whole.bins
    intervals, starts = np.unique(whole.bins.intervals, return_index=True)
    for number, (first, last) in zip(intervals, pairwise([*starts, len(whole)]), strict=True):
        part, middle = whole[first:last], (number + 0.5) * width.total_seconds()
        yield int(number), (middle, part.count, [part.quantile(each / 100) for each in percents])


def release_starts(traffic: Traffic, action: str) -> list[tuple[str, datetime]]:
    """When each release after the selection's first began to serve the action."""
    seen = traffic.scope.of(action).counts.drop_nulls("release")
    firsts = seen.group_by("release").agg(pl.col("first").min()).sort("first", "release")
    return [(release, moment) for release, moment in firsts.rows()[1:]]


def series_query(traffic: Traffic, action: str, series: Series, metric: str = "duration") -> str:
    queries = traffic.chart_queries(action)
    return queries.percentiles_over_time(metric, list(series.values), series.width)


def bucket_width(traffic: Traffic, action: str, length: timedelta, buckets: int) -> timedelta:
    thinnest = max(traffic.count(action) // _REQUESTS_PER_BUCKET, _FEWEST_BUCKETS)
    width = round_width(length / min(buckets, thinnest))
    has_enough_minutes = length >= _MINUTE * _FEWEST_BUCKETS / 2
    only_minutes = traffic.readable(action) < traffic.count(action)
    if traffic.is_rolled_up(action) and (has_enough_minutes or only_minutes):
        return max(width, _MINUTE)
    return width

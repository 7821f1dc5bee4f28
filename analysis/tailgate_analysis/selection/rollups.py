"""Reads rollups as samples whose rows are buckets, so that they are judged like any other."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from tailgate_analysis.selection.sample import Sample, StepEntries
from tailgate_analysis.stats import Bins
from tailgate_budgets import Budget
from tailgate_sql.read import COUNT_ONLY, EDGES, Filter, Measure, Reader

MOST: Measure = (None, "most")  # in a row's bucket, or infinity if that is not known

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_ROUND_SECONDS = (
    *(1, 2, 5, 10, 15, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12)),
)
_FEWEST_INTERVALS = 6  # that share the requests, or they could not show how those are correlated
_KIND = ["interval", "outcome", "first_byte", "estimated", "cold", "escalated", "weight", "release"]


def round_width(least: timedelta) -> timedelta:
    fitting = (seconds for seconds in _ROUND_SECONDS if seconds >= least.total_seconds())
    return timedelta(seconds=next(fitting, (least.days + 1) * _DAY))


def measure_of(line: Budget) -> Measure:
    is_rate = line.metric in ("error_rate", "escalation_rate")
    return COUNT_ONLY if is_rate else (line.step, line.metric)


def width_for_sections(reader: Reader, chosen: Filter, length: timedelta, most: int) -> timedelta:
    """Of up to about `most` intervals with traffic. Below a minute, requests must be read."""
    width = round_width(max(length / most, timedelta(minutes=1)))
    while width > timedelta(seconds=1):
        rows = reader.histograms(chosen, [COUNT_ONLY], width)
        counts = rows.group_by("interval").agg(pl.col("requests").sum())["requests"].to_numpy()
        if counts.max(initial=0) * _FEWEST_INTERVALS <= counts.sum():
            break
        finer = round_width(width / _FEWEST_INTERVALS)
        if width > timedelta(minutes=1):
            finer = max(finer, timedelta(minutes=1))
        elif reader.counts(chosen, ())["expired"].item():
            break
        width = finer
    return width


def load_rollups(
    reader: Reader,
    chosen: Filter,
    measures: Sequence[Measure],
    width: timedelta,
    releases: tuple[str, ...] = (),
) -> dict[Measure, Sample]:
    """Each has all the requests, in intervals of `width`, and the values of that measure alone."""
    wanted = list(dict.fromkeys([COUNT_ONLY, *measures]))
    rows = reader.histograms(chosen, wanted, width)
    every = rows.filter(measure=0)
    return {
        each: _as_sample(
            _with_the_rest(rows.filter(measure=wanted.index(each)), every, each),
            each,
            width,
            releases,
            chosen,
        )
        for each in measures
    }


def _with_the_rest(rows: pl.DataFrame, every: pl.DataFrame, measure: Measure) -> pl.DataFrame:
    """With `value`, which is NaN for the requests that have none."""
    values = EDGES[rows["bucket"].to_numpy()]
    if len(rows):
        is_top = values == values.max()
        values[is_top] = np.minimum(values[is_top], rows["most"].to_numpy()[is_top].max())
    rows = rows.select(*_KIND, "requests", "most", value=values)
    if measure[1] != "per_call" and rows["requests"].sum() < every["requests"].sum():
        both = pl.concat(
            [every.select(*_KIND, "requests"), rows.select(*_KIND, -pl.col("requests"))]
        )
        rest = both.group_by(_KIND).agg(pl.col("requests").sum()).filter(pl.col("requests") > 0)
        rows = pl.concat([rows, rest.with_columns(most=np.nan, value=np.nan)])
    return rows.sort(*_KIND, "value")


def _as_sample(
    rows: pl.DataFrame,
    measure: Measure,
    width: timedelta,
    releases: tuple[str, ...],
    chosen: Filter,
) -> Sample:
    count, values, requests = len(rows), rows["value"].to_numpy(), rows["requests"].to_numpy()
    intervals, none = rows["interval"].to_numpy().astype(np.int64), np.full(count, np.nan)
    own: dict[str, Any] = dict.fromkeys(("duration", "ttft", "time_per_token"), none)
    if measure[0] is not None:
        own["ttft"] = values  # the requests among which `prefill_is_estimate` looks
    elif measure[1] in own:
        own[measure[1]] = values
    release = rows["release"].replace_strict(
        releases, range(len(releases)), default=-1, return_dtype=pl.Int32
    )
    return Sample(
        **own,
        started_us=intervals * (width // timedelta(microseconds=1)),
        span_id=np.zeros(count, np.uint64),
        key=np.zeros(count, np.uint64),
        input_tokens=none,
        output_tokens=none,
        outcome=rows["outcome"].to_numpy(),
        first_byte=rows["first_byte"].to_numpy(),
        cold=rows["cold"].to_numpy(),
        estimated=rows["estimated"].to_numpy(),
        weight=rows["weight"].to_numpy() * requests,
        release=release.fill_null(-1).to_numpy(),
        row=np.arange(count),
        entries=StepEntries.none(count),
        releases=releases,
        measures={
            measure: values,
            (None, "escalation_rate"): rows["escalated"].cast(pl.Float64).to_numpy(),
            MOST: rows["most"].to_numpy(),
        },
        filter=chosen,
        bins=Bins(requests, intervals, EDGES),
    )

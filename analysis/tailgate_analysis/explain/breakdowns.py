"""Where the time goes in the requests ranked near a percentile."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tailgate_analysis.selection import MOST_IN_DETAIL, STEP_VALUE, Sample, Traffic, load_sample
from tailgate_analysis.stats import HEADLINE_PERCENTILES, Distribution, Floats, Ints
from tailgate_sql.read import Reader, any_of, within

SCHEMA = pl.Schema(
    {
        "percentile": pl.Float64,
        "step": pl.String,
        "critical_ms": pl.Float64,
        "share": pl.Float64,
        "estimate": pl.Boolean,
        "requests": pl.Int64,  # how many near the percentile were averaged
    }
)


_FEWEST_EACH_SIDE = 5
_WIDEST_EACH_SIDE = 0.025
_MOST_IN_BAND = 500
_ROUNDING_NOISE = 1e-7


def breakdown(
    traffic: Traffic,
    action: str,
    percents: Sequence[float] = HEADLINE_PERCENTILES,
    metric: str = "duration",
) -> pl.DataFrame:
    """Each step's mean critical time near each percentile, scaled to sum to that percentile."""
    return breakdown_of(traffic.measured(action, metric), percents, metric, traffic.reader)


def breakdown_of(
    sample: Sample,
    percents: Sequence[float],
    metric: str = "duration",
    reader: Reader | None = None,
) -> pl.DataFrame:
    """A sample that came without its steps needs `reader`, for those near each percentile."""
    values = sample.metric(metric)
    distribution = sample.distribution(values)
    ends = {
        percent: _band(distribution, percent / 100) for percent in percents if len(distribution)
    }
    stepped = sample
    if reader and ends and sample.bins:
        return _from_rollups(sample, ends, metric, reader)
    if reader and ends and not sample.entries.values:
        bands = (
            replace(sample.filter, conditions=(within(metric, *band),))
            .sampled(len(_between(values, *band)), MOST_IN_DETAIL)
            .condition
            for band in ends.values()
        )
        near = sample.filter.where(any_of(*bands))
        stepped = load_sample(reader, near, (STEP_VALUE[metric],))
    near_each = {
        percent: stepped[_between(stepped.metric(metric), *band)] for percent, band in ends.items()
    }
    return _shares(sample, near_each, metric)


def _from_rollups(
    rollups: Sample, ends: dict[float, tuple[float, float]], metric: str, reader: Reader
) -> pl.DataFrame:
    """A band has its own sample, so that the few requests of a far tail are all read."""
    assert rollups.bins
    values, bands = rollups.metric(metric), {}
    counts = reader.counts(rollups.filter, ())
    readable = 1 - counts["expired"].item() / counts["requests"].item()
    for percent, (low, high) in ends.items():
        count = rollups.count((values >= low) & (values <= high))
        near = rollups.filter.where(within(metric, rollups.bins.least(low), high))
        near = near.sampled(round(count * readable), _MOST_IN_BAND)
        bands[percent] = load_sample(reader, near, (STEP_VALUE[metric],))
    return _shares(rollups, bands, metric)


def _shares(whole: Sample, bands: dict[float, Sample], metric: str) -> pl.DataFrame:
    rows, distribution = [], whole.distribution(whole.metric(metric))
    for percent, band in bands.items():
        means = band.step_means(STEP_VALUE[metric]) if len(band) else {}
        total, value = sum(means.values()), distribution.quantile(percent / 100)
        for step, mean in means.items():
            if mean > total * _ROUNDING_NOISE:
                is_estimate = (
                    step == "prefill" and (band if whole.bins else whole).prefill_is_estimate
                )
                share = mean / total
                rows.append((percent, step, share * value, share, is_estimate, len(band)))
    return pl.DataFrame(rows, SCHEMA, orient="row")


def _between(values: Floats, low: float, high: float) -> Ints:
    return np.flatnonzero((values >= low) & (values <= high))


def _band(distribution: Distribution, share: float) -> tuple[float, float]:
    """For p95, from p94 to p96; wider in a small sample, but never beyond a tenth of it."""
    reach, middle = min(_WIDEST_EACH_SIDE, min(share, 1 - share) / 5), distribution.rank(share)
    count = len(distribution)
    fewest = (
        0
        if distribution.bins
        else min(_FEWEST_EACH_SIDE, middle, (count - 1 - middle) // 2, count // 20)
    )
    return (
        distribution.at_rank(min(distribution.rank(share - reach), middle - fewest)),
        distribution.at_rank(max(distribution.rank(share + reach), middle + fewest)),
    )

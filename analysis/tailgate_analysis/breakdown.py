"""Where the time goes in the requests ranked near a percentile."""

import numpy as np
import polars as pl

from tailgate_analysis.percentiles import Distribution
from tailgate_analysis.sample import Ints, Sample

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
STEP_VALUE = {"duration": "critical", "ttft": "before_token"}

_FEWEST_EACH_SIDE = 5
_WIDEST_EACH_SIDE = 0.025
_ROUNDING_NOISE = 1e-7


def near(sample: Sample, percent: float, metric: str = "duration") -> Ints:
    """Rows of the requests around a percentile: for p95, from p94 to p96."""
    values = sample.metric(metric)
    distribution = Distribution(values, sample.weights)
    if not len(distribution):
        return np.zeros(0, np.int64)
    share = percent / 100
    reach = min(_WIDEST_EACH_SIDE, min(share, 1 - share) / 5)
    middle = distribution.rank(share)
    fewest = min(_FEWEST_EACH_SIDE, middle, (len(distribution) - 1 - middle) // 2)
    low = distribution.at_rank(min(distribution.rank(share - reach), middle - fewest))
    high = distribution.at_rank(max(distribution.rank(share + reach), middle + fewest))
    return np.flatnonzero((values >= low) & (values <= high))


def breakdown(sample: Sample, percents: list[float], metric: str = "duration") -> pl.DataFrame:
    """Each step's mean critical time near each percentile, scaled to sum to that percentile."""
    distribution = Distribution(sample.metric(metric), sample.weights)
    rows = []
    for percent in percents if len(distribution) else []:
        band = sample[near(sample, percent, metric)]
        means = band.step_means(STEP_VALUE[metric])
        total, value = sum(means.values()), distribution.quantile(percent / 100)
        for step, mean in means.items():
            if mean > total * _ROUNDING_NOISE:
                is_estimate = step == "prefill" and sample.prefill_is_estimate
                share = mean / total
                rows.append((percent, step, share * value, share, is_estimate, len(band)))
    return pl.DataFrame(rows, SCHEMA, orient="row")

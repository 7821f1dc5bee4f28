"""Where the time goes in the requests ranked near a percentile."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from tailgate_analysis.selection.sample import Floats, Ints, Sample
from tailgate_analysis.stats.percentiles import Distribution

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

Band = tuple[float, float, int]  # its ends, and how many requests lie between them

_FEWEST_EACH_SIDE = 5
_WIDEST_EACH_SIDE = 0.025
_ROUNDING_NOISE = 1e-7


def breakdown(
    sample: Sample,
    percents: Sequence[float],
    metric: str = "duration",
    load_bands: Callable[[list[Band]], Sample] | None = None,
) -> pl.DataFrame:
    """Each step's mean critical time near each percentile, scaled to sum to that percentile.

    A sample without its steps needs `load_bands` to fetch those of the requests in the bands.
    """
    values = sample.metric(metric)
    distribution = Distribution(values, sample.weights)
    ends = {
        percent: _band(distribution, percent / 100) for percent in percents if len(distribution)
    }
    stepped = sample
    if load_bands and ends:
        stepped = load_bands([(*each, len(_between(values, *each))) for each in ends.values()])
    rows = []
    for percent, (low, high) in ends.items():
        band = stepped[_between(stepped.metric(metric), low, high)]
        means = band.step_means(STEP_VALUE[metric]) if len(band) else {}
        total, value = sum(means.values()), distribution.quantile(percent / 100)
        for step, mean in means.items():
            if mean > total * _ROUNDING_NOISE:
                is_estimate = step == "prefill" and sample.prefill_is_estimate
                share = mean / total
                rows.append((percent, step, share * value, share, is_estimate, len(band)))
    return pl.DataFrame(rows, SCHEMA, orient="row")


def _between(values: Floats, low: float, high: float) -> Ints:
    return np.flatnonzero((values >= low) & (values <= high))


def _band(distribution: Distribution, share: float) -> tuple[float, float]:
    """For p95, from p94 to p96; wider in a small sample, but never beyond a tenth of it."""
    reach, middle = min(_WIDEST_EACH_SIDE, min(share, 1 - share) / 5), distribution.rank(share)
    count = len(distribution)
    fewest = min(_FEWEST_EACH_SIDE, middle, (count - 1 - middle) // 2, count // 20)
    return (
        distribution.at_rank(min(distribution.rank(share - reach), middle - fewest)),
        distribution.at_rank(max(distribution.rank(share + reach), middle + fewest)),
    )

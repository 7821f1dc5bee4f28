"""What a hedge that is already on has done."""

import numpy as np
import polars as pl

from tailgate_analysis.hedging.curve import Curve, levels_of
from tailgate_analysis.hedging.model import Measured
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import Distribution, percentile_estimate


def measure(
    hedges: pl.DataFrame, sample: Sample, metric: str, percentile: float, curve: Curve | None
) -> Measured | None:
    """`hedges` are in the order of `sample`, and `curve` is of the requests without any."""
    hedges = hedges.with_columns(pl.col("max_extra").fill_null(1).fill_nan(1).clip(0, 1)).filter(
        pl.col("delay_ms").is_between(0, 1e10)
    )
    if hedges.is_empty():
        return None
    delay_ms, max_extra = hedges.select("delay_ms", "max_extra").row(-1)
    hedges = hedges.filter(delay_ms=delay_ms, max_extra=max_extra)
    request = hedges["request"].to_numpy()
    ran = sample[np.unique(request)]
    if not len(times := Distribution(ran.metric(metric), ran.weights)):
        return None
    estimate = percentile_estimate(times, percentile, levels_of(times.values, percentile))

    def share(condition: pl.Expr) -> float:
        holds = hedges.select(condition.fill_null(False)).to_series().to_numpy()
        return float(np.average(holds, weights=sample.weight[request]))

    sent = share(pl.col("copy") == "sent")
    return Measured(
        *(delay_ms, max_extra, len(times), estimate.value, estimate.low, estimate.high),
        extra_calls=sent,
        copy_won=share(pl.col("winner") == 2) / sent if sent else None,
        refused=share(pl.col("copy") != "sent"),
        predicted=curve.point(delay_ms, max_extra) if curve else None,
    )

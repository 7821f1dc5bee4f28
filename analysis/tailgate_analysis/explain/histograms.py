"""How an action's requests spread over a metric: as a whole, and over time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from tailgate_analysis.explain.series import bucket_width
from tailgate_analysis.selection import Sample, Traffic
from tailgate_analysis.stats import HEADLINE_PERCENTILES, Distribution, Floats, Ints
from tailgate_analysis.text import moment_at
from tailgate_sql.read import column_expression

_LOGARITHMIC_FROM = 6  # the ratio of the largest value to the smallest
_FOLDED_SHARE = 0.01  # at most so many of the lowest values join the first band
_FEWEST_BANDS = 8
_SMALLEST = 1e-3


@dataclass(frozen=True)
class Bands:
    """Ranges of a metric. The first also takes the few values that lie far below the rest."""

    metric: str
    edges: list[float]
    logarithmic: bool
    least: float

    def start(self, band: int) -> float:
        return self.edges[band] if band else self.least

    def of(self, values: Floats) -> Ints:
        return np.searchsorted(self.edges[1:-1], values, "right")

    def where(self, band: int) -> str:
        low = self.edges[band] if band else None
        return column_expression(self.metric).between(low, self.edges[band + 1])


@dataclass(frozen=True)
class Histogram:
    bands: Bands
    counts: list[float]  # weighted
    requests: int
    percentiles: dict[float, float]
    ceilings: dict[float, float]  # the budgets, by percentile
    over: dict[float, float]  # the share of requests beyond each
    query: str


@dataclass(frozen=True)
class HeatMap:
    bands: Bands
    width: timedelta
    cells: list[tuple[datetime, int, float]]  # a start, a band and a weighted count; none empty
    query: str


def histogram(traffic: Traffic, action: str, metric: str, bands: int = 64) -> Histogram | None:
    """Of a rate of tokens, a percentile is the rate that so many requests reach."""
    is_rate = metric == "tokens_per_second"
    timed = "time_per_token" if is_rate else metric
    sample = traffic.measured(action, timed)
    times = sample.distribution(_times(sample, timed))
    if not len(times):
        return None
    ceilings = traffic.budgets.ceilings(action, timed)
    over = {rank: times.share_above(ms) for rank, ms in ceilings.items()}
    percentiles = {rank: times.quantile(rank / 100) for rank in HEADLINE_PERCENTILES}
    values = times.values
    if is_rate:
        values = 1000 / values
        ceilings, percentiles = (
            {rank: 1000 / ms for rank, ms in each.items() if ms} for each in (ceilings, percentiles)
        )
    banded = _bands(metric, Distribution(values, times.weights, times.bins), bands)
    counts = np.bincount(banded.of(_inside(values, sample)), times.weights, len(banded.edges) - 1)
    if times.weights is None:
        counts = counts * sample.weight[0]
    query = traffic.chart_queries(action).histogram(metric, banded.edges[:-1])
    return Histogram(banded, counts.tolist(), times.count, percentiles, ceilings, over, query)


def heat_map(
    traffic: Traffic, action: str, metric: str, bands: int = 24, buckets: int = 60
) -> HeatMap | None:
    if not (extent := traffic.scope.of(action).extent):
        return None
    width = bucket_width(traffic, action, extent[1] - extent[0], buckets)
    sample = traffic.measured(action, metric, width)
    known = ~np.isnan(sample.metric(metric))
    if not known.any():
        return None
    values, began = sample.metric(metric)[known], sample.started_us[known]
    banded = _bands(metric, sample.distribution(sample.metric(metric)), bands)
    width_us, size = width // timedelta(microseconds=1), len(banded.edges)
    first = int(began[0]) // width_us
    counts = np.bincount(
        (began // width_us - first) * size + banded.of(_inside(values, sample)),
        sample.weight[known],
    )
    cells = [
        (moment_at((first + cell // size) * width_us), cell % size, float(counts[cell]))
        for cell in np.flatnonzero(counts).tolist()
    ]
    query = traffic.chart_queries(action).heat_map(metric, banded.edges[:-1], width)
    return HeatMap(banded, width, cells, query)


def _times(sample: Sample, metric: str) -> Floats:
    """Tokens that all came at once have no rate."""
    times = sample.metric(metric)
    return np.where(times > 0, times, np.nan) if metric == "time_per_token" else times


def _inside(values: Floats, sample: Sample) -> Floats:
    """A bucket's values lie below its upper edge, which may be where the next band begins."""
    return values * (1 - 1e-9) if sample.bins else values


def _bands(metric: str, spread: Distribution, most: int) -> Bands:
    values = spread.values
    least, rank = float(values.min()), int(_FOLDED_SHARE * len(values))
    folded = spread.quantile(_FOLDED_SHARE) if spread.bins else np.partition(values, rank)[rank]
    low = max(0.98 * least, 0.8 * float(folded), _SMALLEST)
    high = 1.02 * max(float(values.max()), 1.2 * low)
    count = min(most, max(round(1.5 * spread.count**0.5), _FEWEST_BANDS))
    logarithmic = high / low > _LOGARITHMIC_FROM
    edges = (np.geomspace if logarithmic else np.linspace)(low, high, count + 1)
    if spread.bins and metric != "tokens_per_second":  # or bands would hold unequal buckets
        edges = spread.bins.edges[np.searchsorted(spread.bins.edges, edges)]
    return Bands(metric, sorted({float(f"{edge:.4g}") for edge in edges}), logarithmic, least)

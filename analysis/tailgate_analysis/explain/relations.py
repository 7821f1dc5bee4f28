"""How a time depends on a count, such as prefill on a prompt's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tailgate_analysis.selection import Sample, Traffic
from tailgate_analysis.stats import Distribution, Floats
from tailgate_sql.read import Expression, wall_time_expression

_MOST_BINS = 14
_REQUESTS_PER_BIN = 20
_FEWEST_IN_A_BIN = 5  # for it to bear on the slope
_FEWEST_BINS = 4
_AGREEING = 0.85
_SMALLEST_EFFECT = 0.05


@dataclass(frozen=True)
class Measure:
    """A value for each request of a sample, and how a chart's query computes it."""

    values: Floats
    expression: Expression


@dataclass(frozen=True)
class Bin:
    least: float
    most: float
    middle: float  # the median count
    median_ms: float
    p95_ms: float
    requests: int  # looked at
    in_all: int
    where: str


@dataclass(frozen=True)
class Relation:
    bins: list[Bin]
    slope: float | None  # ms for each one more; 0 with no steady trend, None if too few to tell
    query: str
    in_all: int  # requests

    @property
    def requests(self) -> int:
        return sum(each.requests for each in self.bins)


def step_time(sample: Sample, steps: Sequence[str], zero_if_absent: bool = False) -> Measure:
    """The wall time of some steps together."""
    walls = np.array([sample.step(step, "wall") for step in steps])
    total = np.nansum(walls, axis=0)
    if not zero_if_absent:
        total[np.isnan(walls).all(axis=0)] = np.nan
    return Measure(total, wall_time_expression(steps, zero_if_absent))


def relate(
    traffic: Traffic, action: str, count: Measure, time: Measure, sample: Sample | None = None
) -> Relation | None:
    """Over `sample`, or else `traffic.detail(action)`, in bins of about equally many requests."""
    known = ~np.isnan(count.values) & ~np.isnan(time.values)
    if not known.any():
        return None
    counts, times = count.values[known], time.values[known]
    sample = traffic.detail(action) if sample is None else sample
    weights = sample.weight[known]
    starts = _starts(counts)
    place = np.searchsorted(starts, counts, "right") - 1
    bins = []
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
        inside = place == number
        xs, ys = (Distribution(values[inside], weights[inside]) for values in (counts, times))
        where = count.expression.between(start, end)
        figures = xs.quantile(1), xs.quantile(0.5), ys.quantile(0.5), ys.quantile(0.95)
        bins.append(Bin(start, *figures, len(xs), traffic.in_all(action, len(xs), sample), where))
    query = traffic.chart_queries(action).time_by_count(time.expression, count.expression, starts)
    return Relation(bins, _slope(bins), query, traffic.in_all(action, len(counts), sample))


def _starts(counts: Floats) -> list[float]:
    if len(distinct := np.unique(counts)) <= _MOST_BINS:
        return [float(count) for count in distinct]
    bins = min(_MOST_BINS, max(len(counts) // _REQUESTS_PER_BIN, _FEWEST_BINS))
    shares = np.arange(bins) / bins
    if (
        bins == _MOST_BINS
    ):  # the largest counts are where budgets break, so they get a bin of their own
        shares = np.append(shares, 0.98)
    return [float(count) for count in np.unique(np.quantile(counts, shares, method="lower"))]


def _slope(bins: list[Bin]) -> float | None:
    """Theil and Sen's, through the bins' medians."""
    full = [each for each in bins if each.requests >= _FEWEST_IN_A_BIN]
    if len(full) < _FEWEST_BINS:
        return None
    slopes = np.array(
        [(b.median_ms - a.median_ms) / (b.middle - a.middle) for a, b in combinations(full, 2)]
    )
    slope = float(np.median(slopes))
    is_steady = np.mean(np.sign(slopes) == np.sign(slope)) >= _AGREEING
    effect = abs(slope) * (full[-1].middle - full[0].middle)
    return slope if is_steady and effect >= _SMALLEST_EFFECT * full[0].median_ms else 0.0

"""What other requests under way cost a request."""

from dataclasses import dataclass, replace

import numpy as np

from tailgate_analysis.explain.relations import Bin, Measure, Relation, relate, step_time
from tailgate_analysis.selection import ALL_STEP_VALUES, MOST_IN_DETAIL, Sample, Traffic
from tailgate_analysis.stats import Floats, Ints
from tailgate_sql.read import column_expression, in_flight_expression

# A request has not begun to wait while its queue takes less than this share of the usual duration.
_NEGLIGIBLE = 0.02
_RUNS, _REQUESTS_PER_RUN = 12, 1600
_FEWEST_IN_A_BIN = 5


@dataclass(frozen=True)
class Crowding:
    relation: Relation  # of the time in `queue`, or else the duration, to requests in flight
    has_queue: bool
    waits_from: float | None  # from so many in flight on, most requests wait

    @property
    def busiest(self) -> Bin:
        """The last bin that holds enough requests to speak of."""
        bins = self.relation.bins
        return ([each for each in bins if each.requests >= _FEWEST_IN_A_BIN] or bins)[-1]


def in_flight(sample: Sample, moments_us: Ints) -> Floats:
    """The requests that had begun by each moment and not yet ended."""
    ends = sample.started_us + np.maximum(np.rint(sample.duration * 1000), 1).astype(np.int64)
    order = np.argsort(ends, kind="stable")  # they are nearly in order, which this sort exploits
    begun, ended = (
        np.append(0, np.cumsum(weights))[np.searchsorted(times, moments_us, "right")]
        for times, weights in (
            (sample.started_us, sample.weight),
            (ends[order], sample.weight[order]),
        )
    )
    return np.asarray(np.rint(begun - ended), np.float64)


def _with_neighbours(traffic: Traffic, action: str) -> tuple[Sample, Sample]:
    """Some requests with their steps, and all that may have been under way beside them."""
    if not traffic.is_rolled_up(action) or traffic.readable(action) <= MOST_IN_DETAIL:
        return traffic.detail(action), traffic.requests(action)
    reader, chosen, detail = traffic.reader, traffic.filter(action), traffic.detail(action)
    runs = reader.in_runs(chosen, traffic.readable(action), _RUNS, _REQUESTS_PER_RUN)
    longest_us = round(float(np.quantile(detail.duration, 0.999)) * 1000)
    earlier = tuple((first - longest_us, last) for first, last in runs.runs)
    return traffic.load(action, runs, ALL_STEP_VALUES), traffic.load(
        action, replace(chosen, runs=earlier)
    )


def crowding(traffic: Traffic, action: str) -> Crowding | None:
    sample, whole = _with_neighbours(traffic, action)
    expression = in_flight_expression(traffic.sampled(action))
    count = Measure(in_flight(whole, sample.started_us), expression)
    has_queue = "queue" in sample.steps
    time = (
        step_time(sample, ["queue"], zero_if_absent=True)
        if has_queue
        else Measure(sample.duration, column_expression("duration"))
    )
    if (relation := relate(traffic, action, count, time, sample)) is None:
        return None
    negligible, waits_from = _NEGLIGIBLE * np.median(sample.duration), None
    for each in reversed(relation.bins if has_queue else []):
        if each.requests < _FEWEST_IN_A_BIN:
            continue
        if each.median_ms <= negligible:
            break
        waits_from = each.least
    return Crowding(relation, has_queue, waits_from)

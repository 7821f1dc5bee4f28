"""The verdict on each budget of a selection."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tailgate_analysis.selection import (
    MOST,
    MOST_IN_DETAIL,
    Sample,
    Traffic,
    Value,
    measure_of,
    samples_for,
    values_of,
)
from tailgate_analysis.verdicts.judging import Status, judge
from tailgate_analysis.verdicts.notes import (
    latest_differs,
    narrowing,
    no_key,
    share_over,
    summary_of_values,
    why_no_data,
)
from tailgate_budgets import Budget
from tailgate_budgets.model import MAX
from tailgate_sql.read import Filter, Reader

_BUDGET: dict[str, Any] = dict.fromkeys(("action", "step", "metric"), pl.String) | {
    "percentile": pl.Float64,
    "target": pl.Float64,
    "unit": pl.String,
    "source": pl.String,
}
BUDGET_SCHEMA = pl.Schema(_BUDGET | {"segment": pl.String})
STATUS_SCHEMA = pl.Schema(
    _BUDGET
    | dict.fromkeys(("observed", "low", "high"), pl.Float64)
    | {"requests": pl.Int64, "verdict": pl.String, "more_requests": pl.Int64}
    | {"estimate": pl.Boolean, "note": pl.String, "segment": pl.String, "method": pl.String}
)
_MOST_VALUES_SHOWN = 12


def statuses_of(traffic: Traffic, action: str | None = None) -> list[Status]:
    """The verdict on every budget, or on one action's."""
    action = action or traffic.selection.action
    actions = [action] if action else dict.fromkeys(line.action for line in traffic.budgets.lines)
    return [
        status
        for name in actions
        for status in traffic.remember(("statuses", name), partial(_of_action, traffic, name))
    ]


def budgets_view(traffic: Traffic) -> pl.DataFrame:
    lines = list(traffic.budgets.lines)
    for action, segment in dict.fromkeys((line.action, line.segment) for line in lines):
        lines += (line for _, line in _lines_per_value(traffic.of_segment(segment), action)[0])
    return pl.DataFrame([line.as_row() for line in lines], BUDGET_SCHEMA)


def budget_status_view(traffic: Traffic) -> pl.DataFrame:
    return pl.DataFrame([status.as_row() for status in statuses_of(traffic)], STATUS_SCHEMA)


def judge_exactly(line: Budget, sample: Sample, reader: Reader, whole: Filter) -> Status:
    """As `judge`, but a maximum is that of all the requests `whole`, and not of their sample."""
    if line.percentile == MAX and sample.bins:
        return judge(line, _with_true_maximum(line, sample, reader))
    if line.percentile != MAX or not sample.filter.is_sample:
        return judge(line, sample)
    status = judge(line, replace(sample, filter=whole))
    slowest = reader.maximum(whole, reader.column_of(line))
    if slowest is None:
        return status
    status = replace(status, observed=slowest, low=slowest, high=slowest)
    if slowest > line.target:
        return replace(status, verdict="breach", looks_within=False, more_requests=None, note=None)
    return status


def _with_true_maximum(line: Budget, rollups: Sample, reader: Reader) -> Sample:
    """A bucket from which a request was taken out no longer knows its greatest value."""
    values, most = rollups.measures[key := measure_of(line)], rollups.measures[MOST]
    top = values == np.nanmax(values, initial=0)
    if np.isfinite(most[top]).all():
        return rollups
    stored = reader.maximum(rollups.filter, reader.column_of(line)) or 0
    expired = reader.histograms(rollups.filter, [key], None, only_expired=True)["most"]
    slowest = max(stored, max(expired.filter(expired.is_finite()), default=0))
    exact = np.where(top, slowest, values)
    return replace(rollups, measures=rollups.measures | {key: exact})


def worth_showing(statuses: Sequence[Status]) -> list[Status]:
    """Of many values of a `per`, only the worst breaches. A note sums up the others."""
    of_values = [status for status in statuses if status.budget.peers]
    if len(of_values) > _MOST_VALUES_SHOWN:
        breaches = (status for status in of_values if status.verdict == "breach")
        of_values = sorted(breaches, key=_spare_share)[:_MOST_VALUES_SHOWN]
    shown = {status.budget for status in of_values}
    return [status for status in statuses if not status.budget.peers or status.budget in shown]


def _spare_share(status: Status) -> float:
    return status.budget.room(status.observed or 0) / (abs(status.budget.target) or 1)


def _of_action(traffic: Traffic, action: str) -> list[Status]:
    segments = dict.fromkeys(line.segment for line in traffic.budgets.with_segments(action))
    return [status for name in segments for status in _of_segment(traffic.of_segment(name), action)]


def _of_segment(traffic: Traffic, action: str) -> list[Status]:
    lines = traffic.budgets.of(action, traffic.segment)
    reader, whole, loosened = traffic.reader, traffic.filter(action), traffic.budgets.loosened
    samples = samples_for(traffic, action, lines)

    def status_of(line: Budget) -> Status:
        status = judge_exactly(line, sample := samples[line], reader, whole)
        if status.verdict == "no_data":
            status = status.noting(why_no_data(traffic, line, sample))
        elif line.step is None:
            status = status.noting(share_over(status)).noting(latest_differs(status, sample))
        return status.noting(loosened.get(line))

    if traffic.count(action) <= MOST_IN_DETAIL:
        first, *others = map(status_of, lines)
    else:
        with ThreadPoolExecutor(2) as pool:  # NumPy lets go of the interpreter
            first, *others = pool.map(status_of, lines)
    first = first.noting(narrowing(traffic, action))
    pairs, missing = _lines_per_value(traffic, action)
    of_values = [
        judge_exactly(line, value.sample_for(line), reader, value.filter) for value, line in pairs
    ]
    # A key that no request has must not pass for one whose values all hold.
    unknown = [
        Status(
            replace(lines[0], segment=_within(traffic, f"{key}=*")),
            note=no_key(traffic, action, key),
        )
        for key in (missing if traffic.count(action) else ())
    ]
    return [first.noting(summary_of_values(of_values)), *others, *unknown, *of_values]


def _lines_per_value(traffic: Traffic, action: str) -> tuple[list[tuple[Value, Budget]], list[str]]:
    """Each line again for each value of each key of `per`; and the keys that have no value."""
    keys = () if traffic.scope.load_run else traffic.options(action).per
    found = {key: values_of(traffic, action, key) for key in keys}
    values = [value for each in found.values() for value in each]
    lines = traffic.budgets.of(action, traffic.segment)
    peers = len(values) * len(lines)
    pairs = [
        (value, replace(line, segment=_within(traffic, value.label), peers=peers))
        for value in values
        for line in lines
    ]
    return pairs, [key for key, each in found.items() if not each]


def _within(traffic: Traffic, label: str) -> str:
    return f"{traffic.segment}, {label}" if traffic.segment else label

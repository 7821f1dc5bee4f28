"""The verdict on each budget of a selection."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import polars as pl

from tailgate_analysis.selection import MOST_IN_DETAIL, Sample, Traffic
from tailgate_analysis.verdicts.judging import Status, judge
from tailgate_analysis.verdicts.notes import latest_differs, why_no_data
from tailgate_budgets import Budget
from tailgate_budgets.model import MAX
from tailgate_sql.read import Filter, Reader

BUDGET_SCHEMA = pl.Schema(
    dict.fromkeys(("action", "step", "metric"), pl.String)
    | {"percentile": pl.Float64, "target": pl.Float64, "unit": pl.String, "source": pl.String}
)
STATUS_SCHEMA = pl.Schema(
    dict(BUDGET_SCHEMA)
    | dict.fromkeys(("observed", "low", "high"), pl.Float64)
    | {"requests": pl.Int64, "verdict": pl.String, "more_requests": pl.Int64}
    | {"estimate": pl.Boolean, "note": pl.String}
)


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
    return pl.DataFrame(map(vars, traffic.budgets.lines), BUDGET_SCHEMA)


def budget_status_view(traffic: Traffic) -> pl.DataFrame:
    return pl.DataFrame([status.as_row() for status in statuses_of(traffic)], STATUS_SCHEMA)


def judge_exactly(line: Budget, sample: Sample, reader: Reader, whole: Filter) -> Status:
    """As `judge`, but a maximum is that of all the requests `whole`, and not of their sample."""
    if line.percentile != MAX or not sample.filter.is_sample:
        return judge(line, sample)
    status = judge(line, replace(sample, filter=whole))
    slowest = reader.maximum(whole, reader.wall_times([line.step])[0] if line.step else line.metric)
    if slowest is None:
        return status
    status = replace(status, observed=slowest, low=slowest, high=slowest)
    if slowest > line.target:
        return replace(status, verdict="breach", looks_within=False, more_requests=None, note=None)
    return status


def _of_action(traffic: Traffic, action: str) -> list[Status]:
    if not (lines := traffic.budgets.of(action)):
        return []
    sample, reader, whole = traffic.sample(action), traffic.reader, traffic.filter(action)
    loosened = traffic.budgets.loosened

    def status_of(line: Budget) -> Status:
        status = judge_exactly(line, sample, reader, whole)
        if status.verdict == "no_data":
            status = status.noting(why_no_data(traffic, line, sample))
        elif line.step is None:
            status = status.noting(latest_differs(status, sample))
        return status.noting(loosened.get(line))

    if len(sample) <= MOST_IN_DETAIL:
        return list(map(status_of, lines))
    with ThreadPoolExecutor(2) as pool:  # NumPy lets go of the interpreter
        return list(pool.map(status_of, lines))

"""Sentences that explain a verdict."""

from tailgate_analysis.selection import REAL_TRAFFIC, Sample, Traffic
from tailgate_analysis.text import counted, listed, nearest_name, show_moment, show_value
from tailgate_analysis.verdicts.judging import Status, judge
from tailgate_budgets import Budget
from tailgate_budgets.model import MAX


def why_no_data(traffic: Traffic, line: Budget, sample: Sample) -> str | None:
    if not len(sample):
        is_first_line = line == traffic.budgets.of(line.action)[0]
        return _why_no_requests(traffic, line.action) if is_first_line else None
    if line.score:
        known = traffic.reader.score_names(sample.filter)
        if nearest := nearest_name(line.score, known):
            return f"No request has this score; the nearest is {nearest!r}."
        return "None of its requests has a score; `tailgate.score` gives one."
    if line.step is None:
        return "None of its requests streamed a model's answer."
    nearest = nearest_name(line.step, traffic.detail(line.action).steps)
    return f"No request ran this step; the nearest is {nearest!r}."


def _why_no_requests(traffic: Traffic, action: str) -> str:
    elsewhere = traffic.reader.counts(traffic.filter(action).between(None, None))
    if len(elsewhere):
        return (
            f"No requests in this window; its newest began {show_moment(max(elsewhere['last']))}."
        )
    stored = traffic.reader.counts(REAL_TRAFFIC)
    if len(same := stored.filter(action=action)):
        return (
            "Its requests do not match the filters; they come from service "
            f"{listed(same['service'].unique().sort())}, "
            f"environment {listed(same['environment'].unique().sort())}."
        )
    nearest = nearest_name(action, stored["action"])
    return "It matches no traffic" + (f"; the nearest action is {nearest!r}." if nearest else ".")


def latest_differs(status: Status, sample: Sample) -> str | None:
    is_latest = sample.release == len(sample.releases) - 1
    lacks_slowest = status.budget.percentile == MAX and sample.filter.is_sample
    if not sample.releases or is_latest.all() or lacks_slowest:
        return None
    latest = judge(status.budget, sample[is_latest])
    if latest.verdict in (status.verdict, "no_data"):
        return None
    observed = show_value(latest.observed, status.budget.unit)
    return (
        f"The latest release, {sample.releases[-1]}, alone is {latest.verdict}: "
        f"{observed} over {counted(latest.requests, 'request')}."
    )

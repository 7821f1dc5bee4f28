"""One evaluation of the budgets, on the window that ends now."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

import polars as pl

from tailgate_analysis.alerting.burn import Burn, burn_rates
from tailgate_analysis.change import Finding, history_after, regressions
from tailgate_analysis.error_budgets import ErrorBudget, error_budgets
from tailgate_analysis.selection import (
    MOST_EXACT,
    MOST_IN_DETAIL,
    STEP_VALUE,
    Scope,
    Selection,
    Source,
    Traffic,
)
from tailgate_analysis.verdicts import Status, statuses_of
from tailgate_budgets import Budget, Budgets

MOST_REQUESTS = MOST_EXACT  # of an action whose rollups do not serve, to bound a server's memory
_ENOUGH_FOR_STEPS = 10_000
FAULTS = (Exception, pl.exceptions.PanicException)


@dataclass
class Evaluation:
    time: datetime
    declarations: Budgets
    scope: Scope
    statuses: list[Status] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    history: str | None = None  # to store, if the findings change it
    burns: list[Burn] = field(default_factory=list)
    error_budgets: list[ErrorBudget] = field(default_factory=list)
    slow_steps: dict[Budget, str] = field(default_factory=dict)  # of breached and burning budgets
    # Why an action could not be judged or, under None, why regressions could not be sought.
    problems: dict[str | None, str] = field(default_factory=dict)

    def is_simulated(self, action: str) -> bool:
        return self.scope.of(action).simulated


def evaluate(source: Source, earlier: Evaluation | None = None) -> Evaluation:
    """A fault in one action, such as a bad `where`, leaves the others watched.

    Regressions and error budgets take longest and change slowly, so `earlier` may supply them.
    """
    traffic = Traffic(source, Selection(ends_now=True, at_most=MOST_REQUESTS))
    evaluation = Evaluation(datetime.now(UTC), traffic.declarations, traffic.scope)
    for action in dict.fromkeys(line.action for line in traffic.budgets.lines):
        with _noting_fault(evaluation, action):
            _judge(evaluation, traffic, action)
            if not earlier:
                evaluation.error_budgets += error_budgets(traffic, action)
        if traffic.scope.of(action).requests > MOST_IN_DETAIL:
            traffic.forget_samples()
    if earlier:
        evaluation.findings, evaluation.error_budgets = earlier.findings, earlier.error_budgets
        evaluation.problems |= {key: why for key, why in earlier.problems.items() if key is None}
        return evaluation
    with _noting_fault(evaluation, None):
        evaluation.findings = regressions(traffic)
        evaluation.history = history_after(traffic, evaluation.findings)
    return evaluation


def describe_fault(error: BaseException) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


@contextmanager
def _noting_fault(evaluation: Evaluation, action: str | None) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        evaluation.problems[action] = describe_fault(error)


def _judge(evaluation: Evaluation, traffic: Traffic, action: str) -> None:
    statuses, burns = statuses_of(traffic, action), burn_rates(traffic, action, evaluation.time)
    evaluation.statuses += statuses
    evaluation.burns += burns
    breached = {status.budget for status in statuses if status.verdict == "breach"}
    for budget in breached | {burn.budget for burn in burns if burn.is_firing}:
        if step := budget.step or _slow_step(traffic, budget):
            evaluation.slow_steps[budget] = step


def _slow_step(traffic: Traffic, budget: Budget) -> str | None:
    """The step in which requests over the ceiling lose most against the others."""
    value = STEP_VALUE.get(budget.metric)
    if value is None or budget.peers:
        return None
    sample = traffic.of_segment(budget.segment).detail(
        budget.action, _ENOUGH_FOR_STEPS if traffic.is_rolled_up(budget.action) else None
    )
    times = sample.metric(budget.metric)
    slow, quick = (
        sample[rows].step_means(value) if rows.any() else {}
        for rows in (times > budget.target, times <= budget.target)
    )
    return max(slow, key=lambda step: slow[step] - quick.get(step, 0), default=None)

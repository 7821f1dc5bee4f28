"""The requests of one selection, and everything that can be said about them."""

import threading
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from tailgate_analysis import breakdown, status_notes
from tailgate_analysis.declared import BudgetsInForce, budgets_in_force
from tailgate_analysis.percentiles import Distribution
from tailgate_analysis.sample import WALL, Sample, load_sample
from tailgate_analysis.scope import Selection, all_of, checked_condition, resolve
from tailgate_analysis.source import Source
from tailgate_analysis.verdicts import Status, judge
from tailgate_budgets import ActionBudget, Budget
from tailgate_sql.text import literal

HEADLINE_PERCENTILES = (50.0, 95.0, 99.0)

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
_PERCENTILE_COLUMNS = {f"p{percent:g}_ms": pl.Float64 for percent in HEADLINE_PERCENTILES}
_ACTIONS_SCHEMA = pl.Schema(
    {"action": pl.String, "requests": pl.Int64}
    | _PERCENTILE_COLUMNS
    | dict.fromkeys(("error_rate", "cancelled_rate", "cold_rate", "abandon_rate"), pl.Float64)
)
_STEPS_SCHEMA = pl.Schema(
    {"step": pl.String, "requests": pl.Int64, "mean_critical_ms": pl.Float64}
    | _PERCENTILE_COLUMNS
    | {"estimate": pl.Boolean}
)


class Traffic:
    """Keeps what it has loaded, so make a new one to see newer requests."""

    def __init__(self, source: Source, selection: Selection) -> None:
        self.declarations = source.budgets()
        self.source = Source(source.client, lambda: self.declarations)
        self.selection = selection
        self.scope = resolve(self.source, selection)
        self._samples: dict[str, Sample] = {}
        self._statuses: dict[str, list[Status]] = {}
        self._loading = threading.Lock()

    @cached_property
    def budgets(self) -> BudgetsInForce:
        return budgets_in_force(self.source, self.scope.environment)

    @cached_property
    def action_names(self) -> list[str]:
        """The actions that have requests, busiest first."""
        totals = self.scope.census.group_by("action").agg(pl.col("requests").sum())
        return totals.sort(-pl.col("requests"), "action")["action"].to_list()

    def options(self, action: str) -> ActionBudget:
        return self.declarations.actions.get(action) or ActionBudget()

    def condition(self, action: str) -> str:
        """SQL for the requests that an action is judged on."""
        return all_of(self.scope.condition, self.action_filter(action))

    def action_filter(self, action: str) -> str:
        options = self.options(action)
        return all_of(
            f"action = {literal(action)}",
            options.service and f"service = {literal(options.service)}",
            checked_condition(self.source, options.where, f"`where` of the action {action!r}"),
            "NOT cold_start" if self._leaves_out_cold(action) else None,
        )

    def _leaves_out_cold(self, action: str) -> bool:
        return (self.options(action).cold_starts or self.declarations.cold_starts) == "exclude"

    def sample(self, action: str, step_values: tuple[str, ...] = WALL) -> Sample:
        with self._loading:
            known = self._samples.get(action)
            if known is None or not set(step_values) <= set(known.entries.values):
                wanted = tuple({*step_values, *(known.entries.values if known else ())})
                releases = self.scope.releases(action)
                known = load_sample(self.source, self.condition(action), wanted, releases)
                self._samples[action] = known
            return known

    def statuses(self, action: str | None = None) -> list[Status]:
        """The verdict on every budget, or on one action's."""
        action = action or self.selection.action
        actions = [action] if action else dict.fromkeys(line.action for line in self.budgets.lines)
        for name in actions:
            if name not in self._statuses:
                self._statuses[name] = self._judge(name, self.budgets.of(name))
        return [status for name in actions for status in self._statuses[name]]

    def _judge(self, action: str, lines: list[Budget]) -> list[Status]:
        if not lines:
            return []
        sample = self.sample(action, WALL if any(line.step for line in lines) else ())
        statuses = []
        for line in lines:
            status = judge(line, sample)
            if status.verdict == "no_data":
                status = status.noting(status_notes.why_no_data(self, line, sample))
            elif line.step is None:
                status = status.noting(status_notes.latest_differs(status, sample))
            statuses.append(status.noting(self.budgets.loosened.get(line)))
        return statuses

    def budget_status(self) -> pl.DataFrame:
        return pl.DataFrame([status.as_row() for status in self.statuses()], STATUS_SCHEMA)

    def actions(self, names: Sequence[str] | None = None) -> pl.DataFrame:
        """Each action's percentiles, and its shares of failed, cancelled and cold requests."""
        rows = []
        for action in self.action_names if names is None else names:
            if not len(sample := self.sample(action, ())):
                continue
            durations = Distribution(sample.duration, sample.weights)
            shares = (sample.failed, sample.cancelled, sample.cold)
            rows.append(
                (
                    action,
                    len(sample),
                    *(durations.quantile(percent / 100) for percent in HEADLINE_PERCENTILES),
                    *(float(np.average(flags, weights=sample.weights)) for flags in shares),
                    self._abandon_rate(action, sample),
                )
            )
        return pl.DataFrame(rows, _ACTIONS_SCHEMA, orient="row")

    def _abandon_rate(self, action: str, sample: Sample) -> float | None:
        patience = self.options(action).abandon_after_ms
        return patience and Distribution(sample.duration, sample.weights).share_above(patience)

    def steps(self, action: str) -> pl.DataFrame:
        """Each step's wall-time percentiles, over the requests in which it ran."""
        sample = self.sample(action)
        rows = []
        for step, mean in sample.step_means().items() if len(sample) else ():
            walls = Distribution(sample.step(step, "wall"), sample.weights)
            percentiles = (walls.quantile(percent / 100) for percent in HEADLINE_PERCENTILES)
            is_estimate = step == "prefill" and sample.prefill_is_estimate
            rows.append((step, len(walls), mean, *percentiles, is_estimate))
        return pl.DataFrame(rows, _STEPS_SCHEMA, orient="row")

    def breakdown(
        self,
        action: str,
        percentiles: Sequence[float] = HEADLINE_PERCENTILES,
        metric: str = "duration",
    ) -> pl.DataFrame:
        """For each percentile of `duration` or `ttft`, steps whose critical times sum to it."""
        sample = self.sample(action, (breakdown.STEP_VALUE[metric],))
        return breakdown.breakdown(sample, list(percentiles), metric)

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting any figure here."""
        return [*self.scope.notes, *status_notes.store_notes(self.source)]

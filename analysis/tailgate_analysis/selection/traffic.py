"""The requests of one selection, and everything that can be said about them."""

import math
import threading
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import polars as pl

from tailgate_analysis.explain import breakdowns as breakdown
from tailgate_analysis.selection.budgets import BudgetsInForce, budgets_in_force
from tailgate_analysis.selection.loading import EVERYTHING, load_sample, thinning
from tailgate_analysis.selection.quality import quality_metrics
from tailgate_analysis.selection.sample import Sample
from tailgate_analysis.selection.scope import Selection, all_of, checked_condition, resolve
from tailgate_analysis.selection.source import Source
from tailgate_analysis.stats.percentiles import Distribution
from tailgate_analysis.verdicts import notes as status_notes
from tailgate_analysis.verdicts.judging import Status, judge
from tailgate_budgets import ActionBudget, Budget
from tailgate_sql.text import literal

HEADLINE_PERCENTILES = (50.0, 95.0, 99.0)

MOST_IN_DETAIL = 40_000
_MOST_STEPS_OF_MANY_REQUESTS = 40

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
        self._samples: dict[Hashable, Sample] = {}
        self._statuses: dict[str, list[Status]] = {}
        self._loading = threading.Lock()

    @cached_property
    def budgets(self) -> BudgetsInForce:
        in_force = budgets_in_force(self.source, self.scope.environment)
        if not self.scope.load_run:
            return in_force
        driven = [line for line in in_force.lines if line.action in self.action_names]
        return BudgetsInForce(driven, in_force.loosened)

    @cached_property
    def action_names(self) -> list[str]:
        """The actions that have requests, busiest first."""
        totals = self.scope.census.group_by("action").agg(pl.col("requests").sum())
        return totals.sort(-pl.col("requests"), "action")["action"].to_list()

    def options(self, action: str) -> ActionBudget:
        return self.declarations.actions.get(action) or ActionBudget()

    def condition(self, action: str) -> str:
        """SQL for the requests that an action is judged on."""
        part = thinning(self._total(action), self.selection.at_most)
        return all_of(self.scope.condition, self.action_filter(action), part)

    def action_filter(self, action: str) -> str:
        if self.scope.load_run:  # its requests are the generator's, whatever service answered
            return f"action = {literal(action)}"
        options = self.options(action)
        return all_of(
            f"action = {literal(action)}",
            options.service and f"service = {literal(options.service)}",
            checked_condition(self.source, options.where, f"`where` of the action {action!r}"),
            "NOT cold_start" if self.leaves_out_cold(action) else None,
        )

    def leaves_out_cold(self, action: str) -> bool:
        return (self.options(action).cold_starts or self.declarations.cold_starts) == "exclude"

    def count(self, action: str) -> int:
        """About how many requests it is judged on, before its own options narrow them."""
        total = self._total(action)
        return total // math.ceil(max(total / (self.selection.at_most or math.inf), 1))

    def _total(self, action: str) -> int:
        return int(self.scope.census.filter(action=action)["requests"].sum())

    def sample(self, action: str) -> Sample:
        """All its requests. If they are many, only budgeted steps come along, by wall time."""
        if self.count(action) <= MOST_IN_DETAIL:
            return self.detail(action)
        budgeted = dict.fromkeys(line.step for line in self.budgets.of(action) if line.step)
        return self._load(action, None, (), tuple(budgeted))

    def detail(self, action: str, most: int = MOST_IN_DETAIL) -> Sample:
        """Its requests with everything about their steps; a part of them if they are many."""
        return self._load(action, thinning(self.count(action), most), EVERYTHING, ())

    def _load(
        self, action: str, only: str | None, step_values: tuple[str, ...], walls: tuple[str, ...]
    ) -> Sample:
        with self._loading:
            if (key := (action, only, step_values, walls)) not in self._samples:
                condition, releases = (
                    all_of(only, self.condition(action)),
                    self.scope.releases(action),
                )
                quality = quality_metrics(self.budgets.of(action))
                self._samples[key] = load_sample(
                    self.source, condition, step_values, releases, walls, quality
                )
            return self._samples[key]

    def forget_samples(self) -> None:
        with self._loading:
            self._samples.clear()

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
        sample = self.sample(action)

        def status_of(line: Budget) -> Status:
            status = judge(line, sample)
            if status.verdict == "no_data":
                status = status.noting(status_notes.why_no_data(self, line, sample))
            elif line.step is None:
                status = status.noting(status_notes.latest_differs(status, sample))
            return status.noting(self.budgets.loosened.get(line))

        with ThreadPoolExecutor(2 if len(sample) > MOST_IN_DETAIL else 1) as pool:
            return list(pool.map(status_of, lines))

    def budget_status(self) -> pl.DataFrame:
        return pl.DataFrame([status.as_row() for status in self.statuses()], STATUS_SCHEMA)

    def actions(self, names: Sequence[str] | None = None) -> pl.DataFrame:
        """Each action's percentiles, and its shares of failed, cancelled and cold requests."""
        rows = []
        for action in self.action_names if names is None else names:
            if not len(sample := self.sample(action)):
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

    def steps(self, action: str, exact: bool = True) -> pl.DataFrame:
        """Each step's wall-time percentiles, over the requests in which it ran.

        Unless `exact`, those of a step without a budget come from `detail`, which is far quicker.
        """
        sample = detail = self.detail(action)
        means = sample.step_means() if len(sample) else {}
        if not exact:
            sample = self.sample(action)
        elif self.count(action) > MOST_IN_DETAIL:
            larger = sorted(means, key=lambda step: -means[step])[:_MOST_STEPS_OF_MANY_REQUESTS]
            means = {step: mean for step, mean in means.items() if step in larger}
            sample = load_sample(self.source, self.condition(action), (), (), list(means))
        rows = []
        for step, mean in means.items():
            having = sample if step in sample.walls else detail
            walls = Distribution(having.step(step, "wall"), having.weights)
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
        sample = self.sample(action)

        def within(low: float, high: float, count: int) -> str:
            band = f"{metric}_ms BETWEEN '{low!r}'::DOUBLE AND '{high!r}'::DOUBLE"
            return all_of(band, thinning(count, MOST_IN_DETAIL))

        def between(bands: list[breakdown.Band]) -> Sample:
            any_band = " OR ".join(within(*band) for band in bands)
            condition = all_of(any_band, self.condition(action))
            return load_sample(self.source, condition, (breakdown.STEP_VALUE[metric],), ())

        is_whole = self.count(action) <= MOST_IN_DETAIL
        return breakdown.breakdown(sample, percentiles, metric, None if is_whole else between)

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting any figure here."""
        return [*self.scope.notes, *status_notes.store_notes(self.source)]

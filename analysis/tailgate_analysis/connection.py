"""The way in for notebooks, the command line and the dashboard."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import polars as pl
import pyarrow as pa

from tailgate_analysis import selection
from tailgate_analysis.allocation import Allocation, allocate
from tailgate_analysis.change import (
    Comparison,
    compare,
    regressions,
    regressions_view,
    sides,
)
from tailgate_analysis.computed_views import run_query
from tailgate_analysis.explain import Trait, action_summary, breakdown, common_traits, step_summary
from tailgate_analysis.frontier import Preference, pareto, read_question
from tailgate_analysis.hedging import Hedgeable, Point, answers, typed_delay, weigh
from tailgate_analysis.load import run_result
from tailgate_analysis.selection import Selection, Source, load_runs, open_source
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import Moment
from tailgate_analysis.traces import Waterfall, waterfall
from tailgate_analysis.verdicts import budget_status_view, statuses_of
from tailgate_analysis.whatif import Study, from_options, rank
from tailgate_budgets import Budgets, TailgateError
from tailgate_budgets.prices import Prices, load_prices
from tailgate_sql.files import LakeUrl
from tailgate_sql.lingering import lingering
from tailgate_sql.query import Parameters, Query, as_frame


class Filters(TypedDict, total=False):
    """As the command line's options of the same names."""

    release: str | None
    environment: str | None
    load_run: str | None
    since: Moment
    until: Moment
    last: timedelta | None
    where: str | None
    exact: bool


class Traffic(selection.Traffic):
    """A selection with the usual questions as methods, for notebooks."""

    statuses = statuses_of
    budget_status = budget_status_view
    steps = step_summary

    def actions(self, names: Sequence[str] | None = None) -> pl.DataFrame:
        return action_summary(self, names)

    def breakdown(
        self,
        action: str,
        percentiles: Sequence[float] = HEADLINE_PERCENTILES,
        metric: str = "duration",
    ) -> pl.DataFrame:
        return breakdown(self, action, percentiles, metric)

    def condition(self, action: str) -> str:
        """SQL for the requests that an action is judged on."""
        return self.sampled(action).sql


class Connection:
    """Holds no lock between calls, so a notebook can keep it while a server comes and goes."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to release."""

    @lingering.allowed()
    def sql(
        self, query: str, parameters: Parameters | None = None, **filters: Unpack[Filters]
    ) -> pl.DataFrame:
        """Run one SELECT. The filters choose the requests that `budget_status` judges."""
        return as_frame(self.run(Query(query, parameters), Selection(**filters)))

    def run(self, query: Query, selection: Selection) -> pa.Table:
        return run_query(self.source, query, selection)

    def traffic(self, action: str | None = None, **filters: Unpack[Filters]) -> Traffic:
        """A selection to ask several questions of, without loading it again."""
        return Traffic(self.source, Selection(action=action, **filters))

    def requests(self, action: str | None = None, **filters: Unpack[Filters]) -> pl.DataFrame:
        chosen = self.traffic(action, **filters).scope.filter
        return self.source.reader.requests(chosen, order_by=["started_at"])

    def actions(self, **filters: Unpack[Filters]) -> pl.DataFrame:
        return self.traffic(**filters).actions()

    @lingering.allowed()
    def budget_status(self, action: str | None = None, **filters: Unpack[Filters]) -> pl.DataFrame:
        return self.traffic(action, **filters).budget_status()

    def steps(self, action: str, **filters: Unpack[Filters]) -> pl.DataFrame:
        return self.traffic(action, **filters).steps(action)

    def breakdown(
        self,
        action: str,
        percentiles: Sequence[float] = HEADLINE_PERCENTILES,
        metric: str = "duration",
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        return self.traffic(action, **filters).breakdown(action, percentiles, metric)

    @lingering.allowed()
    def traits(self, action: str, **filters: Unpack[Filters]) -> pl.DataFrame:
        """What the action's over-budget requests have in common."""
        found = common_traits(self.traffic(action, **filters), action).traits
        return _frame(found, Trait)

    @lingering.allowed()
    def compare(
        self,
        baseline: str,
        candidate: str = "latest",
        action: str | None = None,
        *,
        metric: str | None = None,
        percentile: float | None = None,
        pair_by: str | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """Each side is a release or `FROM..TO`. `pair_by` is an attribute that names test cases."""
        both = sides(self.source, Selection(action=action, **filters), baseline, candidate)
        return _frame(compare(*both, metric, percentile, pair_by=pair_by), Comparison)

    @lingering.allowed()
    def regressions(self, action: str | None = None, **filters: Unpack[Filters]) -> pl.DataFrame:
        return regressions_view(regressions(self.traffic(action, **filters)))

    @lingering.allowed()
    def pareto(
        self,
        action: str | None = None,
        by: str | Sequence[str] = (),
        *,
        prices: Path | str | Prices | None = None,
        budget: str | None = None,
        metric: str | None = None,
        percentile: float | None = None,
        headroom: float | str | None = None,
        score: str | None = None,
        floor: float | str | None = None,
        max_errors: float | str | None = None,
        prefer: Preference | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """A row for each variant, the best first. The arguments are `tailgate pareto`'s options."""
        question = read_question(
            by=[by] if isinstance(by, str) else by,
            score=score,
            metric=metric,
            percentile=percentile,
            budget=budget,
            floor=floor,
            max_errors=max_errors,
            headroom=headroom,
            prefer=prefer,
        )
        selected = Selection(action=action, **filters)
        found = pareto(self.source, selected, question, self._prices(prices))
        return pl.DataFrame([each.as_row() for each in found.variants], infer_schema_length=None)

    @lingering.allowed()
    def load_runs(self, sweep: str | None = None) -> pl.DataFrame:
        """The verdict and figures of the newest load runs, or of one sweep's."""
        runs = [run for run in load_runs(self.source) if sweep in (None, run.sweep)]
        rows = (run_result(self.source, run).as_row() for run in runs)
        flat = [{k: v for k, v in row.items() if not isinstance(v, dict | list)} for row in rows]
        return pl.DataFrame(flat, infer_schema_length=None)

    @lingering.allowed()
    def whatif(
        self,
        action: str,
        levers: Mapping[str, object] | None = None,
        *,
        metric: str | None = None,
        percentile: float | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """One prediction for levers such as `{"scale": {"decode": 0.5}}`; with none, a ranking."""
        chosen = from_options(**(levers or {}))
        study = Study(self.traffic(action, **filters), action)
        if chosen:
            return pl.DataFrame([study.predict(chosen, metric, percentile).as_row()])
        return pl.DataFrame(rank(study, metric, percentile).rows(), infer_schema_length=None)

    @lingering.allowed()
    def allocate(
        self,
        action: str,
        target_ms: float | None = None,
        *,
        percentile: float | None = None,
        keep: Sequence[str] = (),
        segment: str | None = None,
        **filters: Unpack[Filters],
    ) -> Allocation:
        return allocate(
            self.traffic(action, **filters), action, target_ms, percentile, keep, segment
        )

    @lingering.allowed()
    def hedging(
        self,
        action: str,
        step: str,
        after: str | None = None,
        *,
        metric: str = "duration",
        percentile: float | None = None,
        prices: Path | str | Prices | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """A row for each delay of a hedge, from at once to never, the delay `after` included."""
        study = Study(self.traffic(action, **filters), action)
        budget, delay_ms = study.budget(metric, percentile), typed_delay(after) if after else None
        found = weigh(Hedgeable(study.replay), step, budget, delay_ms, self._prices(prices))
        if not found.curve:
            raise TailgateError(" ".join(answers(found)))
        recommended = [point == found.recommended for point in found.curve]
        return _frame(found.curve, Point).with_columns(recommended=pl.Series(recommended))

    def waterfall(self, trace_id: str, span_id: str | None = None) -> Waterfall:
        return waterfall(self.source, trace_id, span_id)

    def _prices(self, prices: Path | str | Prices | None) -> Prices:
        if isinstance(prices, Prices):
            return prices
        return load_prices(prices, beside=self.source.budgets().path)


def _frame(rows: Sequence[Any], kind: type) -> pl.DataFrame:
    columns = [field.name for field in fields(kind)]
    return pl.DataFrame(list(map(asdict, rows)), columns, infer_schema_length=None)


def connect(
    db: Path | str | None = None,
    *,
    url: str | None = None,
    token: str | None = None,
    budgets: Path | str | Budgets | None = None,
    lake: Path | str | None = None,
) -> Connection:
    """Read the store `db`, through its server if one is running; a `lake`; or a server's `url`."""
    if lake and (db or url):
        raise TailgateError("name only one of db, lake and url")
    return Connection(open_source(LakeUrl.parse(lake) if lake else db, url, token, budgets))

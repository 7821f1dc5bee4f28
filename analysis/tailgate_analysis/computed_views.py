"""Runs a user's query, with the views that need more than SQL filled in."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import polars as pl
import pyarrow as pa

from tailgate_analysis.change import regressions, regressions_view
from tailgate_analysis.error_budgets import error_budgets_view
from tailgate_analysis.selection import Selection, Source, Traffic
from tailgate_analysis.text import in_utc
from tailgate_analysis.verdicts import budget_status_view, budgets_view
from tailgate_sql.query import Query, calls_of, may_read_computed_view, tables_read


def run_query(source: Source, query: Query, selection: Selection) -> pa.Table:
    """`selection` chooses the requests that those views are computed from."""
    if may_read_computed_view(query.sql):
        with in_utc():
            query = _with_views(source, query, selection)
    return source.client.run(replace(query, settles=True))


def _with_views(source: Source, query: Query, selection: Selection) -> Query:
    traffic = cache(lambda selected: Traffic(source, selected))
    read, sql = tables_read(query.sql) - set(query.tables), query.sql
    tables = {view: fill(traffic(selection)) for view, fill in _VIEWS.items() if view in read}
    for macro, start, opening, end in calls_of(
        sql, ("budget_status_between", "regressions_between")
    ):
        view = macro.removesuffix("_between")
        since, until = source.reader.window(sql[opening:end])
        window = replace(selection, since=since or "all", until=until or "all")
        tables[name := f"{view}_at_{start}"] = _VIEWS[view](traffic(window))
        sql = sql[:start] + name.ljust(end - start) + sql[end:]
    filled = {name: frame.to_arrow() for name, frame in tables.items()}
    return replace(query, sql=sql, tables={**query.tables, **filled})


_VIEWS: dict[str, Callable[[Traffic], pl.DataFrame]] = {
    "budgets": budgets_view,
    "budget_status": budget_status_view,
    "error_budgets": error_budgets_view,
    "regressions": lambda traffic: regressions_view(regressions(traffic)),
}

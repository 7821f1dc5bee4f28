"""Reads requests, and counts of them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import polars as pl

from tailgate_budgets import Budget, TailgateError
from tailgate_budgets.model import NET_DURATION
from tailgate_sql.query import Query, QueryError
from tailgate_sql.read.catalog import CatalogReader
from tailgate_sql.read.columns import (
    METRIC_SQL,
    Column,
    measure,
    net_duration,
    request_sql,
    step_measure,
)
from tailgate_sql.read.filters import Condition, Filter, all_of, known, one_of
from tailgate_sql.text import literal

_MOST_SCORE_NAMES = 100
_MOST_LOAD_RUNS = 500


class RequestReader(CatalogReader):
    def requests(
        self,
        chosen: Filter,
        *columns: str,
        order_by: Sequence[str] = (),
        limit: int | None = None,
        offset: int = 0,
        **computed: Column | str,
    ) -> pl.DataFrame:
        """Without `columns`, those of the view `requests`. In `order_by`, `-x` is falling."""
        named = {column: column for column in columns} | computed
        selected = [] if columns else ["COLUMNS('^[^_]')"]
        selected += (f"{request_sql(each)} AS {name}" for name, each in named.items())
        order = ", ".join(
            request_sql(key[1:]) + " DESC" if key.startswith("-") else request_sql(key)
            for key in order_by
        )
        # Inside the subquery, the names chosen here cannot shadow those in the conditions.
        return self._frame(f"""
            SELECT {", ".join(selected)} FROM ({rows_of(chosen)})
            {order and f"ORDER BY {order}"}
            {"" if limit is None else f"LIMIT {limit:d} OFFSET {offset:d}"}
        """)

    def measures(self, wanted: Sequence[tuple[str | None, str]]) -> list[Column]:
        """A column for each step and metric, which costs far less to read than all steps' lists.

        That of `per_call` is a list.
        """
        names = self.step_names() if any(step for step, _ in wanted) else {}
        ids = {step: id_ for id_, step in names.items()}
        return [
            measure(metric) if step is None else step_measure(ids.get(step, -1), metric)
            for step, metric in wanted
        ]

    def column_of(self, line: Budget) -> Column:
        """The greatest value that each request has for a line."""
        if line.metric == NET_DURATION:
            return net_duration(line.per_token_ms)
        (column,) = self.measures([(line.step, line.metric)])
        return Column(f"list_max({column.sql})") if line.metric == "per_call" else column

    def checked(self, condition: str, origin: str) -> Condition:
        """A condition that a user wrote in SQL. `origin` says where, for the error."""
        try:
            self._frame(f"SELECT 1 FROM requests WHERE {condition}\nLIMIT 0")
        except QueryError as error:
            raise TailgateError(f"{origin} is no condition on `requests`: {error}") from error
        return Condition(condition)

    def pinned(self, chosen: Filter) -> Filter:
        """The same requests, with their batches named so that later reads skip the others."""
        return chosen.where(one_of("batch", self._batches(chosen)))

    def _batches(self, chosen: Filter) -> pl.Series:
        return self._frame(f"SELECT DISTINCT _batch {rows_of(chosen)}").to_series()

    def count(self, chosen: Filter) -> int:
        return int(self._frame(f"SELECT count(*) {rows_of(chosen)}").item())

    def counts(
        self, chosen: Filter, by: Sequence[str] = ("action", "service", "environment", "release")
    ) -> pl.DataFrame:
        """For each group, oldest first: its `requests`, when the `first` and the `last` began,
        and whether any is `simulated`."""
        groups = "".join(f"{column}, " for column in by)
        return self._frame(f"""
            SELECT {groups} count(*) AS requests, bool_or(simulated) AS simulated,
                min(started_at) AS first, max(started_at) AS last
            {rows_of(chosen)} GROUP BY ALL ORDER BY first, {groups} last
        """)

    def tallies(self, chosen: Filter, conditions: Sequence[Condition]) -> list[tuple[int, float]]:
        """How many of the requests meet each condition, and their weight."""
        totals = ", ".join(
            f"count(*) FILTER ({each.sql}), coalesce(sum(weight) FILTER ({each.sql}), 0)"
            for each in conditions
        )
        row = self._frame(f"SELECT {totals} {rows_of(chosen)}").row(0)
        return list(zip(row[::2], row[1::2], strict=True))

    def weights_over_time(
        self, chosen: Filter, since: datetime, width: timedelta, **conditions: Condition | None
    ) -> pl.DataFrame:
        """For each `bucket` from `since` on, the weight of those that meet each condition."""
        totals = ", ".join(
            f"coalesce(sum(weight) FILTER ({all_of(each).sql}), 0) AS {name}"
            for name, each in conditions.items()
        )
        return self._frame(f"""
            SELECT (epoch_us(started_at) - epoch_us({literal(since)}))
                // {width // timedelta(microseconds=1)} AS bucket, {totals}
            {rows_of(chosen)} GROUP BY 1
        """)

    def maximum(self, chosen: Filter, column: str | Column) -> float | None:
        found: float | None = self._frame(
            f"SELECT max({request_sql(column)}) {rows_of(chosen)}"
        ).item()
        return found

    def commonest(self, chosen: Filter, column: Column, most: int) -> dict[str | None, int]:
        found = self._frame(f"""
            SELECT {column.sql}, count(*) {rows_of(chosen)}
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {most:d}
        """)
        return dict(found.rows())

    def percentiles_over_time(
        self, chosen: Filter, metric: str, percents: Sequence[float], width: timedelta, weighs: bool
    ) -> pl.DataFrame:
        """For each bucket since the epoch: its number, mean start, count and percentiles."""
        rows = f"""
            SELECT epoch_us(started_at) // {width // timedelta(microseconds=1)} AS bucket,
                {METRIC_SQL[metric]} AS value, weight, epoch(started_at) AS began
            FROM ({rows_of(chosen)}) WHERE value IS NOT NULL
        """
        if weighs:
            rows = f"""
                SELECT *, sum(weight) OVER (PARTITION BY bucket ORDER BY value)
                    / sum(weight) OVER (PARTITION BY bucket) AS share
                FROM ({rows})
            """
            firsts = (f"min(value) FILTER (share >= {each / 100} - 1e-12)" for each in percents)
            values = f"[{', '.join(firsts)}]"
        else:
            shares = ", ".join(f"{each / 100:.12f}" for each in percents)
            values = f"quantile_disc(value, [{shares}])"
        return self._frame(
            f"SELECT bucket, avg(began), count(*), {values} FROM ({rows}) GROUP BY 1"
        )

    def releases(self, chosen: Filter) -> pl.DataFrame:
        """Each service's releases, oldest first, and whether any of their requests is `chosen`."""
        return self._frame(f"""
            SELECT service, release, min(started_at) AS first, bool_or({chosen.sql}) AS chosen
            FROM _request_rows WHERE release IS NOT NULL GROUP BY ALL ORDER BY first, release
        """)

    def last_traces(self, chosen: Filter) -> pl.DataFrame:
        """For each action, service and release: its `first` and `last` start, and last trace."""
        return self._frame(f"""
            SELECT action, service, release, min(started_at) AS first, max(started_at) AS last,
                arg_max(trace_id, started_at) AS trace_id
            {rows_of(chosen)} GROUP BY ALL
        """)

    def steps(self, chosen: Filter) -> pl.DataFrame:
        """The rows of `request_steps`, longest first. Filter on start, trace id and span id."""
        return self._frame(f"""
            SELECT step, critical_ms, wall_ms, calls FROM request_steps WHERE {chosen.sql}
            ORDER BY critical_ms DESC, step
        """)

    def calls(self, chosen: Filter) -> pl.DataFrame:
        """The requests' model calls and tool calls. `name` is the model's or the tool's."""
        return self._frame(f"""
            SELECT request, weight, c.is_tool, c.turn, c.name, c.input_tokens, c.repeated,
                c.duration_ns / 1e6 AS duration_ms, c.status = 'error' AS failed
            FROM (
                SELECT {request_sql("random")} AS request, weight, unnest(_calls) AS c
                {rows_of(chosen)}
            )
        """)

    def score_names(self, chosen: Filter) -> list[str]:
        """The commonest first."""
        return self._frame(f"""
            SELECT name FROM (SELECT unnest(json_keys(scores)) AS name {rows_of(chosen)})
            GROUP BY name ORDER BY count(*) DESC, name LIMIT {_MOST_SCORE_NAMES}
        """)["name"].to_list()

    def load_runs(self, chosen: Filter) -> pl.DataFrame:
        """Newest first. Warm-ups and a server's side of a run, whose names hold a /, are none."""
        runs = chosen.where(known("load_run"), Condition("NOT contains(load_run, '/')"))
        return self._frame(f"""
            SELECT load_run, any_value(action), min(started_at) AS first, count(*),
                bool_or(simulated), any_value(attributes::VARCHAR)
            {rows_of(runs)} GROUP BY 1 ORDER BY first DESC LIMIT {_MOST_LOAD_RUNS}
        """)

    def traces_without_requests(self, traces: Sequence[int]) -> list[str]:
        halves = [divmod(trace, 2**64) for trace in traces]
        ids = pl.DataFrame(halves, dict.fromkeys(("trace_hi", "trace_lo"), pl.UInt64), orient="row")
        sql = """
            SELECT _hex(trace_hi) || _hex(trace_lo) AS trace_id FROM asked
            ANTI JOIN _requests USING (trace_hi, trace_lo) ORDER BY ALL
        """
        queries = (
            Query(sql, tables={"asked": part.to_arrow()}) for part in ids.iter_slices(50_000)
        )
        return [id_ for query in queries for id_ in self.client.run(query)["trace_id"].to_pylist()]


def rows_of(chosen: Filter) -> str:
    return f"FROM _request_rows WHERE {chosen.sql}"

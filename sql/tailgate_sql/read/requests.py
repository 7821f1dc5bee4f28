"""Reads requests."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

import numpy as np
import polars as pl

from tailgate_budgets import Budget, TailgateError
from tailgate_budgets.model import NET_DURATION
from tailgate_sql.query import Query, QueryError
from tailgate_sql.read.columns import (
    METRIC_SQL,
    Column,
    measure,
    net_duration,
    request_sql,
    step_measure,
)
from tailgate_sql.read.counts import CountReader
from tailgate_sql.read.filters import Condition, Filter, any_of, began_within, known
from tailgate_sql.schema import large_values
from tailgate_sql.schema.mentions import mentions
from tailgate_sql.text import joined_with_and, literals

_FEW = 10_000
_MOST_SCORE_NAMES = 100
_MOST_LOAD_RUNS = 500
_MOST_TO_PLACE_RUNS = 40_000
_MOST_TO_SCATTER = 100_000
_RUNS, _MOST_IN_RUNS = 12, 4800


class RequestReader(CountReader):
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
        selected = [] if columns else ["COLUMNS('^[^_]')", "_value_id"]
        selected += (f"{request_sql(each)} AS {name}" for name, each in named.items())
        order = ", ".join(
            request_sql(key[1:]) + " DESC" if key.startswith("-") else request_sql(key)
            for key in order_by
        )
        # Inside the subquery, the names chosen here cannot shadow those in the conditions.
        read = self._summary if limit is not None and limit <= _FEW else self._frame
        found = read(f"""
            SELECT {", ".join(selected)} FROM ({self._rows(chosen)})
            {order and f"ORDER BY {order}"}
            {"" if limit is None else f"LIMIT {limit:d} OFFSET {offset:d}"}
        """)
        return found if columns else self._with_large_values(found)

    def _with_large_values(self, rows: pl.DataFrame, most_bytes: float = math.inf) -> pl.DataFrame:
        """In place of `_value_id`. Rows beyond `most_bytes` of them keep their placeholders."""
        ids, rows = rows["_value_id"], rows.drop("_value_id")
        if not ids.count():
            return rows
        fitting = ids.filter(self._lengths_of(ids).cum_sum() <= most_bytes)
        return large_values.restored(rows, ids, large_values.fetch(self._frame, fitting))

    def _lengths_of(self, ids: pl.Series) -> pl.Series:
        listed = ",".join(map(str, asked := ids.drop_nulls().unique()))
        known = self._frame(f"""
            SELECT value_id, length FROM _value_ids
            WHERE value_id BETWEEN {min(asked)} AND {max(asked)}
                AND value_id IN (SELECT unnest(string_split('{listed}', ','))::BIGINT)
        """)
        return ids.replace_strict(*known, default=0)

    def measures(self, wanted: Sequence[tuple[str | None, str]]) -> list[Column]:
        """A column for each step and metric, which costs far less to read than all steps' lists.

        That of `per_call` is a list.
        """
        ids = self.step_ids() if any(step for step, _ in wanted) else {}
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
            cause = str(error).removeprefix("the query does not parse: ")
            if "limit" not in condition.lower():  # then it is ours, and they never typed it
                cause = cause.replace('at or near "LIMIT"', "at its end")
            raise TailgateError(f"{origin} is no condition on `requests`: {cause}") from error
        found = mentions(condition)
        asked = f"key IN ({literals(found.keys)})"
        if "attributes" in found.words or found.is_obscure:
            asked = "true"
        if asked == "key IN (NULL)" or self._frame(f"FROM _large_keys WHERE {asked}").is_empty():
            return Condition(condition)
        # Only the public view has the large values.
        ids = "trace_id, span_id"
        return Condition(f"({ids}) IN (SELECT {ids} FROM requests WHERE {condition}\n)")

    def pinned(self, chosen: Filter) -> Filter:
        """The same requests, with their batches named so that later reads skip the others."""
        return replace(chosen, batches=tuple(self._batches(chosen)) or (0,))

    def _batches(self, chosen: Filter) -> list[int]:
        if chosen.batches:
            return list(chosen.batches)
        found = self._summary(f"SELECT DISTINCT _batch {self._rows(chosen)} ORDER BY 1")
        return found.to_series().to_list()

    def in_runs(self, chosen: Filter, count: int, runs: int, length: int) -> Filter:
        """Evenly spaced runs of `length` consecutive requests, of the `count` that there are."""
        guide = chosen.sampled(count, _MOST_TO_PLACE_RUNS)
        times = np.sort(self.requests(guide, "started_us").to_series().to_numpy())
        reach = math.ceil(2 * length * guide.share) + 4 if guide.is_sample else length - 1
        if len(times) <= reach:
            return chosen
        first = (2 * np.arange(runs) + 1) * (len(times) - reach - 1) // (2 * runs)
        ends = list(zip(times[first].tolist(), times[first + reach].tolist(), strict=True))
        if not guide.is_sample:
            return replace(chosen, runs=tuple(ends))
        # A sample places each run, and the requests there say where it ends.
        near = self._summary(
            " UNION ALL ".join(
                f"(SELECT {n} AS run, epoch_us(started_at) AS at, _batch "
                f"{self._rows(chosen.where(began_within(run)))} ORDER BY 2 LIMIT {length:d})"
                for n, run in enumerate(ends)
            )
        )
        found = near.group_by("run").agg(first=pl.col("at").min(), last=pl.col("at").max())
        batches = tuple(near["_batch"].unique().sort())
        return replace(chosen, runs=tuple(found.sort("run").drop("run").rows()), batches=batches)

    def few(self, chosen: Filter, count: int, most: int) -> Filter:
        """At most about `most`, to read the spans of. A random part of many would touch all."""
        if count <= max(_MOST_TO_SCATTER, most):
            return chosen.sampled(count, most)
        return self.in_runs(chosen, count, _RUNS, max(min(most, _MOST_IN_RUNS) // _RUNS, 1))

    def _near_spans(self, chosen: Filter) -> str:
        """A condition that holds for the spans of these requests, and lets DuckDB skip others."""
        if self.is_lake and not chosen.batches:  # whose files a join cannot skip
            chosen = self.pinned(chosen)
        if not chosen.runs or not chosen.batches:
            return f"batch IN ({literals(chosen.batches)})" if chosen.batches else "true"
        if chosen not in self._spans_by_filter:
            batches = f"batch IN ({literals(chosen.batches)})"
            ends = self._summary(f"""
                SELECT min(epoch_us(started_at)), max(epoch_us(started_at)) FROM _spans
                WHERE {batches} AND trace_lo IN (SELECT _trace_lo {self._rows(chosen)})
                GROUP BY batch ORDER BY 1
            """).rows()
            during = any_of(*map(began_within, ends)).sql if len(ends) <= 4 * _RUNS else None
            self._spans_by_filter[chosen] = joined_with_and(batches, during)
        return self._spans_by_filter[chosen]

    @cached_property
    def _spans_by_filter(self) -> dict[Filter, str]:
        return {}

    def maximum(self, chosen: Filter, column: str | Column) -> float | None:
        found: float | None = self._summary(
            f"SELECT max({request_sql(column)}) {self._rows(chosen)}"
        ).item()
        return found

    def percentiles_over_time(
        self, chosen: Filter, metric: str, percents: Sequence[float], width: timedelta, weighs: bool
    ) -> pl.DataFrame:
        """For each bucket since the epoch: its number, mean start, count and percentiles."""
        rows = f"""
            SELECT epoch_us(started_at) // {width // timedelta(microseconds=1)} AS bucket,
                {METRIC_SQL[metric]} AS value, weight, epoch(started_at) AS began
            FROM ({self._rows(chosen)}) WHERE value IS NOT NULL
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
        return self._summary(
            f"SELECT bucket, avg(began), count(*), {values} FROM ({rows}) GROUP BY 1"
        )

    def last_traces(self, chosen: Filter) -> pl.DataFrame:
        """For each action, service and release: its `first` and `last` start, and last trace."""
        return self._frame(f"""
            SELECT action, service, release, min(started_at) AS first, max(started_at) AS last,
                arg_max(trace_id, started_at) AS trace_id
            {self._rows(chosen)} GROUP BY ALL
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
                {self._rows(chosen)}
            )
        """)

    def score_names(self, chosen: Filter) -> list[str]:
        """The commonest first."""
        return self._frame(f"""
            SELECT name FROM (SELECT unnest(json_keys(scores)) AS name {self._rows(chosen)})
            GROUP BY name ORDER BY count(*) DESC, name LIMIT {_MOST_SCORE_NAMES}
        """)["name"].to_list()

    def load_runs(self, chosen: Filter) -> pl.DataFrame:
        """Newest first. Warm-ups and a server's side of a run, whose names hold a /, are none."""
        runs = chosen.where(known("load_run"), Condition("NOT contains(load_run, '/')"))
        return self._frame(f"""
            SELECT load_run, any_value(action), min(started_at) AS first, count(*),
                bool_or(simulated), any_value(attributes::VARCHAR)
            {self._rows(runs)} GROUP BY 1 ORDER BY first DESC LIMIT {_MOST_LOAD_RUNS}
        """)

    def traces_without_requests(self, traces: Sequence[int]) -> list[str]:
        halves = [divmod(trace, 2**64) for trace in traces]
        ids = pl.DataFrame(halves, dict.fromkeys(("trace_hi", "trace_lo"), pl.UInt64), orient="row")
        sql = """
            SELECT _hex(trace_hi) || _hex(trace_lo) AS trace_id FROM asked
            ANTI JOIN _requests USING (trace_hi, trace_lo) ORDER BY ALL
        """
        queries = (
            Query(sql, tables={"asked": part.to_arrow()}, is_own=True)
            for part in ids.iter_slices(50_000)
        )
        return [id_ for query in queries for id_ in self.client.run(query)["trace_id"].to_pylist()]

"""Reads how the values of requests spread over the buckets of `EDGES`, in intervals of time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from tailgate_budgets import Budget
from tailgate_sql.read.columns import Column, measure, request_sql, step_measure
from tailgate_sql.read.filters import Filter
from tailgate_sql.read.requests import RequestReader
from tailgate_sql.schema import rollups
from tailgate_sql.schema.rollups import EDGES, METRICS, MINUTES, REQUESTS
from tailgate_sql.text import exact_literal, literal, literals

Measure = tuple[str | None, str]  # a step or None, and a metric
COUNT_ONLY: Measure = (None, "requests")

_MICROSECOND = timedelta(microseconds=1)
_ONE = int(np.searchsorted(EDGES, 1))
# The measures that make up each of a step's metrics.
_OF_STEPS = {
    "duration": (rollups.WALL_ONCE, rollups.WALL_REPEATED),
    "per_call": (rollups.WALL_ONCE, rollups.CALL_REPEATED),
    "calls": (rollups.WALL_ONCE, rollups.CALLS_REPEATED),
}
_LABELS = {
    "outcome": request_sql("outcome"),
    "first_byte": "ttft_is_first_byte",
    "estimated": request_sql("prefill_is_estimate"),
    "cold": "cold_start",
    **{name: name for name in ("escalated", "weight", "release")},
}


def is_rolled_up(wanted: Measure) -> bool:
    step, metric = wanted
    return metric in (_OF_STEPS if step else METRICS) or wanted == COUNT_ONLY


class HistogramReader(RequestReader):
    def histograms(
        self,
        chosen: Filter,
        wanted: Sequence[Measure],
        width: timedelta | None,
        only_expired: bool = False,
    ) -> pl.DataFrame:
        """`requests` for each `measure` (a place in `wanted`), `interval` since the epoch, `bucket`
        and kind of request. `most` is the bucket's greatest value, or infinity if unknown."""
        us = width // _MICROSECOND if width else None
        interval = f"floor(moment_us / {us})::BIGINT" if us else "0"
        return self._summary(f"""
            SELECT measure, {interval} AS interval, {", ".join(_LABELS)}, bucket,
                sum(requests)::BIGINT AS requests, max(most) AS most
            FROM ({self._bucketed(chosen, wanted, width)}) WHERE expired OR {not only_expired}
            GROUP BY ALL HAVING sum(requests) > 0
        """)

    def coarse_histograms(self, chosen: Filter, edges_ms: Sequence[float]) -> pl.DataFrame:
        """For each `action`, `environment`, `metric` and `step`: the `weight` of the requests up to
        the `edge`th of `edges_ms` and above the one before, and about their total `ms`."""
        first, each = rollups.FIRST_OF_STEPS, rollups.PER_STEP
        own = {name: METRICS.index(name) for name in ("duration", "ttft")}
        kinds = [*_OF_STEPS["duration"]]
        of_steps = f"SELECT {first} + {each} * step_id + unnest({kinds}) FROM _steps"
        measures = f"{[*own.values()]} || [{first} + {each} * id FOR id IN _step_ids]"
        walls = "[(ns + coalesce(_step_overlap_ns[n], 0)) / 1e6 FOR ns, n IN _step_critical_ns]"
        rows = self._union(
            chosen,
            None,
            f"SELECT unnest({[*own.values()]}) UNION ALL {of_steps}",
            lambda cells: (
                f"SELECT action, environment, measure, bucket, requests * weight AS n {cells}"
            ),
            lambda rows: (
                f"""
                SELECT action, environment, measure, _bucket(ms) AS bucket, n FROM (
                    SELECT action, environment, sign * weight AS n,
                        unnest({measures}) AS measure,
                        unnest([duration_ms, ttft_ms] || {walls}) AS ms
                    FROM ({rows})
                ) WHERE ms IS NOT NULL
            """
            ),
        )
        found = self._summary(f"""
            SELECT action, environment, if(measure = {own["ttft"]}, 'ttft', 'duration') AS metric,
                step, bucket, sum(n)::DOUBLE AS weight
            FROM ({rows}) LEFT JOIN _steps ON step_id = floor((measure - {first}) / {each})::INT
            GROUP BY ALL HAVING sum(n) > 1e-6
        """)
        top = EDGES[buckets := found["bucket"].to_numpy()]
        middle = (top + EDGES[np.maximum(buckets, 1) - 1]) / 2
        found = found.with_columns(
            edge=np.searchsorted(edges_ms, top), ms=pl.col("weight") * middle
        )
        return (
            found.drop("bucket").group_by("action", "environment", "metric", "step", "edge").sum()
        )

    def spending(
        self, chosen: Filter, lines: Sequence[Budget], since: datetime, width: timedelta
    ) -> pl.DataFrame:
        """For each `line` and `bucket` of time from `since` on: the requests that count towards it,
        the `bad` ones among them, and the weights of both. A quick failure does not count."""
        wanted = [_measure_of(line) for line in lines]
        is_exact = all(
            each == COUNT_ONLY or (is_rolled_up(each) and line.target in EDGES)
            for each, line in zip(wanted, lines, strict=True)
        )
        rolled = max((m for m in MINUTES.values() if timedelta(minutes=m) <= width), default=0)
        if is_exact and rolled and self.has_rollups(chosen):
            rows = self._bucketed(chosen, wanted, timedelta(minutes=rolled))
            over = [f"bucket > {np.searchsorted(EDGES, line.target)}" for line in lines]
        else:
            columns = [
                None if w == COUNT_ONLY else self.column_of(b)
                for w, b in zip(wanted, lines, strict=True)
            ]
            rows = _values(f"SELECT *, 1 AS sign {self._rows(chosen)}", columns, "value")
            over = [f"bucket > {exact_literal(float(line.target))}" for line in lines]
        rates = {"error_rate": "outcome = 1", "escalation_rate": "escalated"}
        tests = (rates.get(line.metric, each) for line, each in zip(lines, over, strict=True))
        cases = " ".join(f"WHEN {n} THEN {test}" for n, test in enumerate(tests))
        counts_all = literals(n for n, each in enumerate(wanted) if each == COUNT_ONLY)
        return self._summary(f"""
            SELECT measure AS line,
                (moment_us - epoch_us({literal(since)})) // {width // _MICROSECOND} AS bucket,
                sum(requests)::BIGINT AS requests, sum(requests * weight) AS weight,
                sum(requests * is_bad::INT)::BIGINT AS bad,
                sum(requests * is_bad::INT * weight) AS bad_weight
            FROM (SELECT *, CASE measure {cases} END AS is_bad FROM ({rows}))
            WHERE is_bad OR outcome = 0 OR measure IN ({counts_all}) GROUP BY 1, 2
        """)

    def _bucketed(self, chosen: Filter, wanted: Sequence[Measure], width: timedelta | None) -> str:
        ids = self.step_ids() if any(step for step, _ in wanted) else {}
        columns: list[Column | None] = []
        stored: list[tuple[int, int, bool]] = []  # a measure, its place, and if it is one call
        for place, (step, metric) in enumerate(wanted):
            if step is None:
                is_count = (step, metric) == COUNT_ONLY
                columns.append(None if is_count else measure(metric))
                stored.append((REQUESTS if is_count else METRICS.index(metric), place, False))
                continue
            columns.append(step_measure(step_id := ids.get(step, -(2**20)), metric))
            stored += (
                (rollups.step_measure(step_id, kind), place, (metric, kind) == ("calls", 0))
                for kind in _OF_STEPS[metric]
            )
        labels = ", ".join(f"{sql} AS {name}" for name, sql in _LABELS.items())
        return self._union(
            chosen,
            width,
            literals(number for number, _, _ in stored),
            lambda cells: (
                f"""
                SELECT place AS measure, minute::BIGINT * 60000000 AS moment_us, {labels},
                    if(once, {_ONE}, bucket) AS bucket, requests, if(once, 1, most) AS most,
                    expired
                {cells} JOIN (VALUES {", ".join(map(str, stored))}) AS _(number, place, once)
                    ON number = measure
                """
            ),
            lambda rows: _values(rows, columns, "_bucket(value)"),
        )


def _measure_of(line: Budget) -> Measure:
    return COUNT_ONLY if line.percentile is None else (line.step, line.metric)


def _values(rows: str, columns: Sequence[Column | None], bucket: str) -> str:
    """A row for each value of each request. The column of a step's calls holds a list of them."""
    sqls = ["0::DOUBLE" if each is None else each.sql for each in columns]
    labels = ", ".join(f"{sql} AS {name}" for name, sql in _LABELS.items())
    has_lists = any(sql.startswith("[") for sql in sqls)
    if has_lists:
        sqls = [sql if sql.startswith("[") else f"[{sql}]" for sql in sqls]
    values = f"""
        SELECT unnest({list(range(len(sqls)))}) AS measure, epoch_us(started_at) AS moment_us,
            {labels}, sign, unnest([{", ".join(sqls)}]) AS value
        FROM ({rows})
    """
    if has_lists:
        values = f"SELECT * EXCLUDE (value), unnest(value) AS value FROM ({values})"
    return f"""
        SELECT measure, moment_us, {", ".join(_LABELS)}, {bucket} AS bucket, sign AS requests,
            if(sign > 0, value, 'inf') AS most, false AS expired
        FROM ({values}) WHERE value IS NOT NULL
    """

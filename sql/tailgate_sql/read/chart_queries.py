"""The SQL that charts offer their readers: over the public views, and written to be read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from tailgate_sql.read.columns import METRIC_SQL, request_sql
from tailgate_sql.read.filters import Filter
from tailgate_sql.text import json_pointer, literal, literals

WITH_REPEATED_CALL = (
    "(trace_id, span_id) IN (SELECT trace_id, request_span_id FROM tool_calls WHERE repeated)"
)
_OF_CHOSEN = "WHERE (trace_id, request_span_id) IN (SELECT trace_id, span_id FROM chosen)"


@dataclass(frozen=True)
class Expression:
    """A value for each request, with the join that it needs."""

    sql: str
    join: str = ""
    source: str | None = None  # the query that gives it, if it is no function of one request

    def between(self, low: float | None, high: float | None) -> str:
        """A condition on `requests`."""
        test = in_range(self.sql, low, high)
        if self.source is None:
            return test
        return (
            f"(trace_id, span_id) IN (SELECT trace_id, span_id FROM ({self.source}) WHERE {test})"
        )


@dataclass(frozen=True)
class ChartQueries:
    """Of the requests that a chart shows."""

    chosen: Filter
    is_weighted: bool

    def percentiles_over_time(
        self, metric: str, percents: Sequence[float], width: timedelta
    ) -> str:
        value = METRIC_SQL[metric]
        return self._whole(
            f"SELECT {_time_bucket(width.total_seconds())} AS time,\n"
            f"    {_percentiles(value, percents)},\n    count(*) AS requests\n"
            f"FROM chosen WHERE {value} IS NOT NULL GROUP BY 1 ORDER BY 1"
        )

    def histogram(self, metric: str, starts: Sequence[float]) -> str:
        value = METRIC_SQL[metric]
        return self._whole(
            f"SELECT {_bin_start(value, starts)} AS at_least,\n    sum(weight) AS requests\n"
            f"FROM chosen WHERE {value} IS NOT NULL GROUP BY 1 ORDER BY 1",
            weighs=True,
        )

    def heat_map(self, metric: str, starts: Sequence[float], width: timedelta) -> str:
        value = METRIC_SQL[metric]
        return self._whole(
            f"SELECT {_time_bucket(width.total_seconds())} AS time,\n"
            f"    {_bin_start(value, starts)} AS at_least_ms,\n    sum(weight) AS requests\n"
            f"FROM chosen WHERE {value} IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2",
            weighs=True,
        )

    def groups(self, metric: str, percent: float, groups: Iterable[tuple[str, str]]) -> str:
        """Each group is a label and a condition."""
        value = METRIC_SQL[metric]
        labelled = "\n    UNION ALL ".join(
            f"SELECT {literal(label)} AS value, {value} FROM chosen WHERE {where}"
            for label, where in groups
        )
        return self._whole(
            f"SELECT value,\n    {_percentiles(value, [percent, 50])},\n"
            f"    count({value}) AS requests\nFROM (\n    {labelled}\n) GROUP BY 1 ORDER BY 2 DESC"
        )

    def time_by_count(self, time: Expression, count: Expression, starts: Sequence[float]) -> str:
        return self._whole(
            f"SELECT {_bin_start(count.sql, starts)} AS at_least,\n"
            f"    {_percentiles(time.sql, [50, 95])},\n    count(*) AS requests\n"
            f"FROM chosen{count.join}{time.join}\n"
            f"WHERE {count.sql} IS NOT NULL AND {time.sql} IS NOT NULL GROUP BY 1 ORDER BY 1"
        )

    def turns(self) -> str:
        return self._whole(
            "SELECT turn, quantile_disc(duration_ms, 0.5) AS model_ms,\n"
            "    quantile_disc(input_tokens, 0.5) AS prompt_tokens, count(*) AS requests\n"
            f"FROM model_calls {_OF_CHOSEN}\nGROUP BY 1 ORDER BY 1"
        )

    def tools(self) -> str:
        return self._whole(
            "SELECT tool, sum(duration_ms) / (SELECT count(*) FROM chosen) AS ms_per_request,\n"
            f"    {_percentiles('duration_ms', [50, 95])},\n"
            "    count(*) AS calls, avg(repeated::INT) AS repeat_rate\n"
            f"FROM tool_calls {_OF_CHOSEN}\nGROUP BY 1 ORDER BY 2 DESC"
        )

    def _whole(self, query: str, weighs: bool = False) -> str:
        differs = self.is_weighted and not weighs
        caveat = "-- The chart also weighs each request by `weight`.\n" if differs else ""
        return f"{caveat}WITH chosen AS (FROM requests WHERE {self.chosen.sql})\n{query}"


def column_expression(column: str, *, zero_is_missing: bool = False) -> Expression:
    sql = request_sql(column)
    return Expression(f"nullif({sql}, 0)" if zero_is_missing else sql)


def wall_time_expression(steps: Sequence[str], zero_if_absent: bool) -> Expression:
    join = (
        "\nLEFT JOIN (\n    SELECT trace_id, span_id, sum(wall_ms) AS step_ms FROM request_steps\n"
        f"    WHERE step IN ({literals(steps)}) GROUP BY ALL\n) USING (trace_id, span_id)"
    )
    return Expression("coalesce(step_ms, 0)" if zero_if_absent else "step_ms", join)


def in_flight_expression(chosen: Filter) -> Expression:
    length = "greatest(round(duration_ms * 1000), 1)::BIGINT"
    query = (
        "SELECT trace_id, span_id, round(sum(change) OVER (ORDER BY moment)) AS in_flight FROM ("
        "SELECT trace_id, span_id, unnest([weight, -weight]) AS change, "
        f"epoch_us(started_at) + unnest([0, {length}]) AS moment "
        f"FROM requests WHERE {chosen.sql}) QUALIFY change > 0"
    )
    return Expression("in_flight", f"\nJOIN (\n    {query}\n) USING (trace_id, span_id)", query)


@dataclass(frozen=True)
class KeyConditions:
    """Conditions on a key, wherever it was seen: a `column`, the `own` span, an `inner` one, or
    a `resource`."""

    key: str
    origins: set[str]

    def equal(self, value: str) -> str:
        return self._anywhere(lambda text: f"{text} = {literal(value)}")

    def not_equal(self, value: str) -> str:
        return f"NOT coalesce({self.equal(value)}, false)"

    def between(self, low: float | None, high: float | None) -> str:
        return self._anywhere(lambda text: in_range(f"try_cast({text} AS DOUBLE)", low, high))

    def missing(self) -> str:
        if not self.origins:
            return "true"
        return f"NOT coalesce({self._anywhere(lambda text: f'{text} IS NOT NULL')}, false)"

    def _anywhere(self, test: Callable[[str], str]) -> str:
        is_path = not self.key or self.key[0] in "$/"  # DuckDB would not read these as plain keys
        on_span = test(f"(attributes ->> {(json_pointer if is_path else literal)(self.key)})")
        tests = {
            "column": test(f"{self.key}::VARCHAR"),
            "own": on_span,
            "inner": "(trace_id, span_id) IN "
            f"(SELECT trace_id, request_span_id FROM spans WHERE {on_span})",
            "resource": "trace_id IN (SELECT trace_id FROM spans WHERE resource_id IN "
            f"(SELECT resource_id FROM resources WHERE {on_span}))",
        }
        return " OR ".join(sql for origin, sql in tests.items() if origin in self.origins)


def in_range(value: str, low: float | None, high: float | None) -> str:
    """From `low` up to but without `high`; None leaves that side open."""
    ends = [
        f"{value} {sign} {end:.12g}" for sign, end in ((">=", low), ("<", high)) if end is not None
    ]
    return " AND ".join(ends) or f"{value} IS NOT NULL"


def _percentiles(value: str, percents: Sequence[float]) -> str:
    names = {percent: f"p{percent:g}_ms".replace(".", "_") for percent in percents}
    return ",\n    ".join(
        f"quantile_disc({value}, {percent / 100:.10g}) AS {name}" for percent, name in names.items()
    )


def _bin_start(value: str, starts: Sequence[float]) -> str:
    """The last of `starts` that the value reaches, or else the first."""
    listed = [f"{start:.12g}" for start in starts]
    reached = f"list_filter([{', '.join(listed)}], lambda edge: edge <= {value})"
    return f"coalesce(list_max({reached}), {listed[0]})"


def _time_bucket(seconds: float) -> str:
    return f"to_timestamp(epoch_ms(started_at) // {seconds * 1000:.0f} * {seconds:.0f})"

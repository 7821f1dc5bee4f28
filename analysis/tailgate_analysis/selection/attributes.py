"""What is known of each request besides its times: its columns and its spans' attributes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_analysis.selection.loading import load_sample, thinning
from tailgate_analysis.selection.sample import Flags, Sample
from tailgate_analysis.selection.scope import all_of
from tailgate_analysis.selection.traffic import MOST_IN_DETAIL, Traffic
from tailgate_analysis.text.moments import moment_at
from tailgate_sql.read.chart_queries import in_range
from tailgate_sql.text import literal, literals

MOST_REQUESTS = 10_000
LABELS = (
    "release",
    "model",
    "region",
    "service",
    "environment",
    "status",
    "cold_start",
    "cache_hit",
)
LENGTHS = ("input_tokens", "output_tokens", "reasoning_tokens", "model_calls", "queue_depth")

_MOST_NUMBERS_AS_LABELS = 12
_MOST_TO_THIN = 200_000
_STRETCHES = 12
_REQUESTS_PER_STRETCH = 400
_IDENTITY = ["_span_id", "started_us"]


@dataclass(frozen=True)
class Attributes:
    sample: Sample
    # row (of the sample), key, value, and origin: a `column`, its `own` span, or an `inner` one
    pairs: pl.DataFrame
    condition: str  # SQL for the sample's requests

    def columns(self, traffic: Traffic, columns: Mapping[str, str]) -> pl.DataFrame:
        """SQL expressions by name, with a row for each of the sample's."""
        return _aligned(traffic, self.sample, self.condition, columns)

    def keys(self) -> dict[str, int]:
        """Each with its number of values: columns first, then those that most requests have."""
        found = self.pairs.group_by("key").agg(
            values=pl.col("value").n_unique(), requests=pl.col("row").n_unique()
        )
        counts = dict(
            found.sort(-pl.col("requests").cast(int), "key").select("key", "values").rows()
        )
        return {key: counts[key] for key in (*LABELS, *LENGTHS) if key in counts} | counts

    def origins(self, key: str) -> set[str]:
        return set(self.pairs.filter(key=key)["origin"].unique())

    def marked(self, rows: pl.Series) -> Flags:
        has = np.zeros(len(self.sample), np.bool_)
        has[rows.to_numpy()] = True
        return has

    def equal(self, key: str, value: str) -> str:
        return self._where(key, lambda text: f"{text} = {literal(value)}")

    def between(self, key: str, low: float | None, high: float | None) -> str:
        return self._where(key, lambda text: in_range(f"try_cast({text} AS DOUBLE)", low, high))

    def lacking(self, key: str) -> str:
        return f"NOT coalesce({self._where(key, lambda text: f'{text} IS NOT NULL')}, false)"

    def _where(self, key: str, test: Callable[[str], str]) -> str:
        """SQL over `requests` that applies the test wherever the key was seen."""
        is_path = not key or key[0] in "$/"  # DuckDB would not read these as plain keys
        path = "/" + key.replace("~", "~0").replace("/", "~1") if is_path else key
        on_span = test(f"(attributes ->> {literal(path)})")
        tests = {
            "column": test(f"{key}::VARCHAR"),
            "own": on_span,
            "inner": "(trace_id, span_id) IN "
            f"(SELECT trace_id, request_span_id FROM spans WHERE {on_span})",
        }
        origins = self.origins(key)
        return " OR ".join(sql for origin, sql in tests.items() if origin in origins)


def load_attributes(traffic: Traffic, action: str) -> Attributes:
    """Of at most about `MOST_REQUESTS`."""
    count = traffic.count(action)
    is_vast = count > _MOST_TO_THIN
    part = _stretches(traffic.sample(action)) if is_vast else thinning(count, MOST_REQUESTS)
    condition = all_of(part, traffic.condition(action))
    found = traffic.source.frame(f"SELECT DISTINCT _batch FROM _request_rows WHERE {condition}")
    batches = literals(found["_batch"])  # naming them lets DuckDB skip the other blocks
    condition = all_of(f"_batch IN ({batches})", condition)
    sample = load_sample(traffic.source, condition, (), traffic.scope.releases(action))
    pairs = [
        _column_pairs(traffic, sample, condition),
        _span_pairs(traffic, sample, condition, batches),
    ]
    return Attributes(sample, pl.concat(pairs), condition)


def load_columns(traffic: Traffic, action: str) -> Attributes:
    """Without the spans' attributes, which allows more requests."""
    sample, condition = traffic.detail(action), _in_detail(traffic, action)
    return Attributes(sample, _column_pairs(traffic, sample, condition), condition)


def detail_columns(traffic: Traffic, action: str, columns: Mapping[str, str]) -> pl.DataFrame:
    """SQL expressions by name, with a row for each of `traffic.detail(action)`."""
    return _aligned(traffic, traffic.detail(action), _in_detail(traffic, action), columns)


def quantities(key: str, values: pl.Series) -> pl.Series | None:
    """The values as numbers, unless they are labels or ids."""
    numbers = values.cast(pl.Float64, strict=False)
    is_quantity = key in LENGTHS or numbers.n_unique() > _MOST_NUMBERS_AS_LABELS
    is_id = re.search(r"(?i)(\b|_)id$", key)
    are_numbers = not numbers.has_nulls() and numbers.is_finite().all()
    return numbers if is_quantity and are_numbers and not is_id else None


def _stretches(sample: Sample) -> str | None:
    """Evenly spaced runs of requests. A random part would touch every block of the spans."""
    if len(sample) <= MOST_REQUESTS:
        return None
    firsts = np.linspace(0, len(sample) - _REQUESTS_PER_STRETCH, _STRETCHES).astype(np.int64)
    began = sample.started_us
    ends = zip(began[firsts], began[firsts + _REQUESTS_PER_STRETCH - 1], strict=True)
    runs = (
        f"started_at BETWEEN {literal(moment_at(a))} AND {literal(moment_at(b))}" for a, b in ends
    )
    return " OR ".join(runs)


def _in_detail(traffic: Traffic, action: str) -> str:
    return all_of(thinning(traffic.count(action), MOST_IN_DETAIL), traffic.condition(action))


def _rows(sample: Sample) -> pl.DataFrame:
    return pl.DataFrame([sample.span_id, sample.started_us], _IDENTITY).with_row_index("row")


def _aligned(
    traffic: Traffic, sample: Sample, condition: str, columns: Mapping[str, str]
) -> pl.DataFrame:
    selected = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    found = traffic.source.frame(f"""
        SELECT _span_id, epoch_us(started_at) AS started_us, {selected}
        FROM (FROM _request_rows WHERE {condition})
    """).unique(_IDENTITY)
    return _rows(sample).join(found, _IDENTITY, "left", maintain_order="left").drop(_IDENTITY)


def _column_pairs(traffic: Traffic, sample: Sample, condition: str) -> pl.DataFrame:
    columns = {name: f"{name}::VARCHAR" for name in (*LABELS, *LENGTHS)}
    pairs = _aligned(traffic, sample, condition, columns).unpivot(index="row", variable_name="key")
    return pairs.drop_nulls().with_columns(origin=pl.lit("column"))


def _span_pairs(traffic: Traffic, sample: Sample, condition: str, batches: str) -> pl.DataFrame:
    pairs = traffic.source.frame(f"""
        WITH chosen AS MATERIALIZED (
            SELECT _batch, _trace_lo, _span_id, epoch_us(started_at) AS started_us,
                attributes AS own
            FROM (FROM _request_rows WHERE {condition})
        ),
        described AS (
            SELECT _span_id, started_us, 'own' AS origin, own::VARCHAR AS attributes FROM chosen
            UNION
            SELECT _span_id, started_us, 'inner', attributes FROM _spans JOIN chosen
                ON batch = _batch AND trace_lo = _trace_lo AND request_id = _span_id
            WHERE batch IN ({batches}) AND span_id != _span_id
        ),
        pairs AS (
            SELECT _span_id, started_us, origin,
                unnest(map_entries(attributes::JSON::MAP(VARCHAR, VARCHAR)), recursive := true)
            FROM described WHERE origin = 'own' OR strlen(attributes) < 20000
        )
        FROM pairs WHERE length(value) <= 200
    """)
    return pairs.join(_rows(sample), _IDENTITY).select("row", "key", "value", "origin")

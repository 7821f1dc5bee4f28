"""Reads signals out of span attributes."""

import json
from functools import cache, lru_cache

import duckdb
import polars as pl

from tailgate.attributes import LARGEST_SCORE, SCORE_PREFIX
from tailgate_budgets.patterns import as_regex
from tailgate_collector.conventions.agents import TOOL_ARGUMENT_KEYS, TOOL_ARGUMENTS, TOOL_NAME_KEYS
from tailgate_collector.conventions.known import CONVENTIONS
from tailgate_collector.conventions.signals import ATTRIBUTE_PREFIX, SIGNALS
from tailgate_sql.text import literal


def _keys(expression: pl.Expr) -> frozenset[str]:
    columns = expression.meta.root_names()
    return frozenset(name[1:] for name in columns if name.startswith(ATTRIBUTE_PREFIX))


_READERS = [
    (signal, expression, _keys(expression))
    for convention in CONVENTIONS
    for signal, expression in convention.items()
]
_KEYS = sorted({key for _, _, keys in _READERS for key in keys})
_QUOTED_KEYS = [f'"{key}"' for key in _KEYS]
# Patterns of the keys whose values are looked into. Of any other, a digest serves as well.
KEYS_READ = (
    *map(as_regex, (*_KEYS, *TOOL_NAME_KEYS, "exception.message")),
    r"llm\.\w+\.data",  # LiteLLM's answer, which shows an embedding
)

_SCORES = f"""
    SELECT row, to_json(key[{len(SCORE_PREFIX) + 1}:])::VARCHAR AS name,
        coalesce(try_cast(text AS DOUBLE), try_cast(text AS BOOLEAN)::DOUBLE) AS value
    FROM (
        SELECT row, unnest(json_keys(attributes)) AS key, unnest(attributes ->> '$.*') AS text
        FROM spans
    )
    WHERE starts_with(key, '{SCORE_PREFIX}') AND name != '""' AND abs(value) <= {LARGEST_SCORE}
"""


def with_signals(spans: pl.DataFrame) -> pl.DataFrame:
    """Add a column for every signal, null where a span says nothing of it."""
    found = _known_attributes(spans["attributes"])
    present = frozenset(found.columns)
    missing, signals = _plan(present)
    return (
        spans.hstack(found.select(pl.all().name.prefix(ATTRIBUTE_PREFIX)).get_columns())
        .lazy()
        .with_columns(missing)
        .select(*spans.columns, *signals)
        .collect()
    )


def scores_in(attributes: pl.Series) -> pl.DataFrame | None:
    """The `row`, the `name` as a JSON string, and the `value` of each score that is a number."""
    has_score = attributes.str.contains(f'"{SCORE_PREFIX}', literal=True)
    if not has_score.any():
        return None
    with _parser().cursor() as cursor:
        scored = attributes.to_frame("attributes").with_row_index("row").filter(has_score)
        cursor.register("spans", scored.to_arrow())
        found: pl.DataFrame = cursor.sql(_SCORES).pl()
    return found


@lru_cache(maxsize=64)
def _plan(present: frozenset[str]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Only expressions that can have a value are evaluated."""
    usable = [reader for reader in _READERS if not reader[2] or reader[2] & present]
    absent = frozenset().union(*(keys for _, _, keys in usable)) - present
    signals = []
    for signal, dtype in SIGNALS.items():
        sources = [expression.cast(dtype) for name, expression, _ in usable if name == signal]
        signals.append((pl.coalesce(sources) if sources else pl.lit(None, dtype)).alias(signal))
    return [pl.lit(None, pl.String).alias(ATTRIBUTE_PREFIX + key) for key in absent], signals


def _known_attributes(attributes: pl.Series) -> pl.DataFrame:
    """A text column for each known key that occurs."""
    if not (keys := _keys_in(attributes)):
        return pl.DataFrame()
    return _extracted(attributes, keys)


def attribute_texts(attributes: pl.Series, key: str) -> pl.Series:
    return _extracted(attributes, [key]).to_series()


def describe_tools(attributes: pl.Series) -> pl.DataFrame:
    """The `name` and the `arguments` that each tool's span states, or null."""
    found = _extracted(attributes, [*TOOL_NAME_KEYS, *TOOL_ARGUMENT_KEYS])
    return found.select(name=pl.coalesce(TOOL_NAME_KEYS), arguments=TOOL_ARGUMENTS)


def _extracted(attributes: pl.Series, keys: list[str]) -> pl.DataFrame:
    # DuckDB's parser is twice as quick as Polars', and gives a list or an object as its text.
    with _parser().cursor() as cursor:
        cursor.register("spans", attributes.to_frame("attributes").to_arrow())
        shape = literal(json.dumps(dict.fromkeys(keys, "VARCHAR")))
        found: pl.DataFrame = cursor.sql(
            f"SELECT unnest(json_transform(attributes, {shape})) FROM spans"
        ).pl()
    return found


def _keys_in(attributes: pl.Series) -> list[str]:
    """Listing matches is slow, so after the first rows only those with a further key are listed."""

    def listed(rows: pl.Series) -> set[str]:
        return set(rows.str.extract_many(_QUOTED_KEYS).explode().drop_nulls().unique())

    found = listed(attributes.head(1000))
    if others := [key for key in _QUOTED_KEYS if key not in found]:
        found |= listed(attributes.filter(attributes.str.contains_any(others)))
    return sorted(key[1:-1] for key in found)


@cache
def _parser() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1, "enable_external_access": False})

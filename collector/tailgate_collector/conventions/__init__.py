"""Reads signals out of span attributes."""

from functools import lru_cache

import orjson
import polars as pl

from tailgate_collector.conventions.known import CONVENTIONS
from tailgate_collector.conventions.signals import ATTRIBUTE_PREFIX, SIGNALS


def _keys(expression: pl.Expr) -> frozenset[str]:
    columns = expression.meta.root_names()
    return frozenset(name[1:] for name in columns if name.startswith(ATTRIBUTE_PREFIX))


_READERS = [
    (signal, expression, _keys(expression))
    for convention in CONVENTIONS
    for signal, expression in convention.items()
]
_KEYS = sorted(frozenset().union(*(keys for _, _, keys in _READERS)))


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
    quoted = attributes.str.extract_many([f'"{key}"' for key in _KEYS]).explode().unique()
    keys = [key[1:-1] for key in quoted.drop_nulls()]
    if not keys:
        return pl.DataFrame()
    schema = dict.fromkeys(keys, pl.String)
    try:
        return attributes.str.json_decode(pl.Struct(schema)).struct.unnest()
    except pl.exceptions.PolarsError:  # some known key holds a list or an object
        rows = [
            [_as_text(parsed.get(key)) for key in keys] for parsed in map(orjson.loads, attributes)
        ]
        return pl.DataFrame(rows, schema, orient="row")


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()

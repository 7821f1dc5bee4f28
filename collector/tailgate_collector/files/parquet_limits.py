"""Holds spans from Parquet, which any tool may have written, to the limits of other formats."""

from collections.abc import Callable
from functools import partial
from typing import Any

import orjson
import polars as pl

from tailgate_collector.decode import values
from tailgate_collector.decode.limits import (
    CUT_MARK,
    MAX_ATTRIBUTE_BYTES,
    MAX_NAME_BYTES,
    MAX_NESTING,
)
from tailgate_collector.decode.rows import Json

_TEXT_LIMITS = {
    **dict.fromkeys(("name", "trace_state", "scope", "release_label"), MAX_NAME_BYTES),
    "status_message": MAX_ATTRIBUTE_BYTES,
}


def within_limits(spans: pl.DataFrame) -> pl.DataFrame:
    """The JSON columns must be valid. What is within the limits stays byte for byte."""
    columns = [
        _replaced(spans[name], spans[name].str.len_bytes() > limit, partial(_text, limit=limit))
        for name, limit in _TEXT_LIMITS.items()
    ]
    for column in spans.select("attributes", "resource", "events", "links"):
        long = column.str.len_bytes() > MAX_NAME_BYTES
        deep = column.str.count_matches(r"[\[{]") > MAX_NESTING
        columns.append(_replaced(column, long | deep, _json))
    return spans.with_columns(columns)


def _replaced(column: pl.Series, candidates: pl.Series, cut: Callable[[str], str]) -> pl.Series:
    changes = {old: new for old in column.filter(candidates).unique() if (new := cut(old)) != old}
    return column.replace(changes) if changes else column


def _text(value: str, limit: int) -> str:
    fits = len(value.removesuffix(CUT_MARK).encode()) <= limit  # so that nothing is cut twice
    return value if fits else values.text(value, limit)


def _json(text: str) -> str:
    value = orjson.loads(text)
    limited = _attributes(value) if isinstance(value, dict) else list(map(_event_or_link, value))
    return text if limited == value else values.to_json(limited)


def _attributes(attributes: Json) -> Json:
    return {_text(key, MAX_NAME_BYTES): _value(value) for key, value in attributes.items()}


def _value(value: Any) -> Any:
    return _text(value, MAX_ATTRIBUTE_BYTES) if isinstance(value, str) else values.plain(value)


def _event_or_link(item: Json) -> Json:
    limited = _attributes(item)
    if isinstance(item.get("name"), str):
        limited["name"] = _text(item["name"], MAX_NAME_BYTES)
    if isinstance(item.get("attributes"), dict):
        limited["attributes"] = _attributes(item["attributes"])
    return limited

"""Removes the attributes that `drop_attributes` names from a span table."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import orjson
import polars as pl

from tailgate_budgets.patterns import as_regex

_COLUMNS = ("attributes", "resource", "events", "links")


def without_attributes(spans: pl.DataFrame, globs: Sequence[str]) -> pl.DataFrame:
    """Only the distinct texts that may hold such a key are parsed."""
    if not globs:
        return spans
    is_dropped, clues = _matcher(tuple(globs))
    for name in _COLUMNS:
        texts = spans[name].drop_nulls()
        if all(clues):
            texts = texts.filter(texts.str.contains_any(clues))
        if len(texts := texts.unique()):
            cleaned = [orjson.dumps(_cleaned(orjson.loads(t), is_dropped)).decode() for t in texts]
            spans = spans.with_columns(pl.col(name).replace(texts, pl.Series(cleaned)))
    return spans


@lru_cache(4)
def _matcher(globs: tuple[str, ...]) -> tuple[Callable[[str], bool], list[str]]:
    """A test for keys, and for each glob a piece of text that JSON never escapes."""
    pattern = re.compile("|".join(map(as_regex, globs)), re.DOTALL)
    clues = [max(re.split(r"[^A-Za-z0-9_.-]", glob), key=len) for glob in globs]
    return lru_cache(4096)(lambda key: bool(pattern.fullmatch(key))), clues


def _cleaned(value: Any, is_dropped: Callable[[str], bool]) -> Any:
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if not is_dropped(key)}
    return [  # events or links
        item | {"attributes": _cleaned(item["attributes"], is_dropped)}
        if item.get("attributes")
        else item
        for item in value or ()
    ]

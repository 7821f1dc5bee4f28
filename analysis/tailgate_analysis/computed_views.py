"""Fills the views that need more than SQL, for the query that names them."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import duckdb
import polars as pl
import pyarrow as pa

from tailgate_analysis.change import findings
from tailgate_analysis.selection.scope import Selection
from tailgate_analysis.selection.source import Source
from tailgate_analysis.selection.traffic import BUDGET_SCHEMA, Traffic
from tailgate_sql.query.sandbox import Query

_VIEWS: dict[str, Callable[[Traffic], pl.DataFrame]] = {
    "budgets": lambda traffic: pl.DataFrame(map(vars, traffic.budgets.lines), BUDGET_SCHEMA),
    "budget_status": Traffic.budget_status,
    "regressions": lambda traffic: findings.as_view(findings.regressions(traffic)),
}
_WORD = re.compile(r'"?(\w+)|.?', re.DOTALL)


def with_computed_views(source: Source, query: Query, selection: Selection) -> Query:
    if not any(name in query.sql.lower() for name in _VIEWS):
        return query
    traffic = cache(lambda selected: Traffic(source, selected))
    tokens, sql = _tokens(query.sql), query.sql
    tables: dict[str, pa.Table] = {}
    for index, (start, word) in reversed(list(enumerate(tokens))):
        view = word.removesuffix("_between")
        if view not in _VIEWS or word in query.tables:
            continue
        if view == word:
            tables[view] = tables.get(view) or _VIEWS[view](traffic(selection)).to_arrow()
        elif closing := _closing_bracket(tokens, index + 1):
            window = _window(source, query.sql[tokens[index + 1][0] : closing + 1], selection)
            tables[name := f"{view}_at_{start}"] = _VIEWS[view](traffic(window)).to_arrow()
            sql = sql[:start] + name.ljust(closing + 1 - start) + sql[closing + 1 :]
    return replace(query, sql=sql, tables={**query.tables, **tables})


def _tokens(sql: str) -> list[tuple[int, str]]:
    """Where each token starts, and its word or first character."""
    encoded, tokens, characters, previous = sql.encode(errors="replace"), [], 0, 0
    for offset, _ in duckdb.tokenize(encoded.decode()):  # offsets count bytes
        characters, previous = characters + len(encoded[previous:offset].decode()), offset
        if word := _WORD.match(sql, characters):
            tokens.append((characters, (word[1] or word[0]).lower()))
    return tokens


def _closing_bracket(tokens: list[tuple[int, str]], opening: int) -> int | None:
    depth = 0
    for start, word in tokens[opening:]:
        depth += (word == "(") - (word == ")")
        if depth == 0:
            return start if word == ")" else None
    return None


def _window(source: Source, arguments: str, selection: Selection) -> Selection:
    since, until = source.frame(f"FROM _window{arguments}").row(0)
    return replace(selection, since=since or "all", until=until or "all")

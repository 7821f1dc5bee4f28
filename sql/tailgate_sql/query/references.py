"""Finds the views and table macros that a query reads."""

import re
from collections.abc import Container
from typing import Any

import duckdb

from tailgate_sql.query.sandbox import parse_tree

_COMPUTED_VIEWS = ("budgets", "budget_status", "regressions", "error_budgets")
_WORD = re.compile(r'"?(\w+)|.?', re.DOTALL)


def may_read_computed_view(sql: str) -> bool:
    """A quick test for the views whose rows analysis fills in. `tables_read` is exact."""
    return any(view in sql.lower() for view in _COMPUTED_VIEWS)


def tables_read(sql: str) -> set[str]:
    """In lower case, and without those that the query defines. Empty if it does not parse."""
    with duckdb.connect(config={"threads": 1, "enable_external_access": False}) as parser:
        pending: list[tuple[Any, frozenset[str]]] = [(parse_tree(parser, sql), frozenset())]
    found = set()
    while pending:
        node, defined = pending.pop()
        if isinstance(node, list):
            pending += ((each, defined) for each in node)
        elif isinstance(node, dict):
            for cte in (node.pop("cte_map", None) or {}).get("map", ()):
                pending.append((cte["value"], defined))
                defined |= {cte["key"].lower()}
            found |= _names(node) - defined
            pending += ((each, defined) for each in node.values())
    return found


def _names(node: dict[str, Any]) -> set[str]:
    if node.get("type") == "TABLE_FUNCTION":  # `histogram(view, column)` takes a view by its name
        arguments = (each["expression"] for each in node["function"].get("arguments", ()))
        return {name.lower() for each in arguments for name in each.get("column_names", ())}
    return {(node.get("table_name") or "").lower()} if node.get("type") == "BASE_TABLE" else set()


def calls_of(sql: str, macros: Container[str]) -> list[tuple[str, int, int, int]]:
    """Each call's macro, and where its name starts, its brackets open and it ends; last first."""
    tokens, calls = _tokens(sql), []
    for index, (start, word) in enumerate(tokens):
        if word in macros and (closing := _closing_bracket(tokens, index + 1)):
            calls.append((word, start, tokens[index + 1][0], closing + 1))
    return calls[::-1]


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

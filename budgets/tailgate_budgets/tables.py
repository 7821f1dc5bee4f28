"""Turn the tables of a budgets file into the model.

To add a setting, add its field to the model and its reader to `_FILE` or `_ACTION`. To add a
kind of budget line, add its reader to `_LINES`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tailgate_budgets.alerts import read_alerts, read_burn_rates, read_url
from tailgate_budgets.model import (
    RATE_KEYS,
    SCORE_METRIC,
    TOKEN_METRICS,
    ActionBudget,
    Budget,
    Budgets,
    Rule,
    main_percentile,
)
from tailgate_budgets.retention import read_globs, read_retention
from tailgate_budgets.values import BadEntry, Entry, shorten, toml_key, toml_string

Setting = tuple[str, Callable[[Entry], object]]  # the model's field, and how to read it
LineReader = Callable[[Entry, Budget], list[Budget]]  # fills in a copy of the blank line

_PERCENTILE_KEYS = ("p95", "p99", "max")
_MAX_PERCENTILES = 100
_MAX_FLOORS = 100
_FLOOR_EXAMPLE = "min_score = { groundedness = 0.8 }"
_RULE_EXAMPLE = '[[rules]], then span = "SELECT *" and step = "ann_search"'


def read_budgets(document: dict[str, Any]) -> Budgets:
    fields = {}
    for entry in Entry(document).settings(""):
        if entry.name not in _FILE:
            raise _unknown_in_file(entry)
        field, read = _FILE[entry.name]
        fields[field] = read(entry)
    return Budgets.model_validate(fields)


def _unknown_in_file(entry: Entry) -> BadEntry:
    if entry.name in _ACTION or entry.name in _LINES or entry.percentile():
        return entry.error("belongs to an action; put it under [actions.NAME]")
    if isinstance(entry.value, dict):
        return entry.unknown(_FILE, f"for an action, write [actions.{shorten(entry.place)}]")
    return entry.unknown(_FILE)


def _actions(table: Entry) -> dict[str, ActionBudget]:
    return {entry.key: _action(entry) for entry in table.table("[actions.NAME]")}


def _action(table: Entry) -> ActionBudget:
    entries = list(table.settings(f'[{table.place}], then p95 = "1.2s"'))
    blank = Budget(table.key, None, "duration", None, 0.0, "ms", "file")
    own = dict(_ceilings(entries, blank))
    blank = replace(blank, percentile=main_percentile(own.values()))
    fields: dict[str, object] = {}
    lines: list[Budget] = []
    for entry in entries:
        if entry.key in own:
            lines.append(own[entry.key])
        elif entry.name in _LINES:
            lines += _LINES[entry.name](entry, blank)
        elif entry.name in _ACTION:
            field, read = _ACTION[entry.name]
            fields[field] = read(entry)
        else:
            raise _unknown_in_action(entry, table)
    return ActionBudget.model_validate({**fields, "lines": lines})


def _unknown_in_action(entry: Entry, action: Entry) -> BadEntry:
    if entry.name in _FILE:
        return entry.error("applies to the whole file; move it above the first [table]")
    known = [*_PERCENTILE_KEYS, *_LINES, *_ACTION]
    if isinstance(entry.value, dict):
        dotted = shorten(toml_string(f"{action.key}.{entry.key}"))
        return entry.unknown(known, f"if the action's name has a dot, write [actions.{dotted}]")
    return entry.unknown(known, f"use {', '.join(known)}; a step goes under [{action.place}.steps]")


def _ceilings(entries: list[Entry], blank: Budget) -> Iterator[tuple[str, Budget]]:
    """The line of each entry whose key is a percentile, by that key."""
    seen: dict[float, str] = {}
    for entry in entries:
        if (rank := entry.percentile()) is None:
            continue
        if seen.setdefault(rank, entry.key) != entry.key:
            raise entry.error(f"is the same percentile as {seen[rank].strip()}; keep one of them")
        if len(seen) > _MAX_PERCENTILES:
            raise entry.error(f"over {_MAX_PERCENTILES} percentiles in one table; remove some")
        yield entry.key, replace(blank, percentile=rank, target=entry.duration_ms())


def _bare_or_ceilings(table: Entry, blank: Budget) -> list[Budget]:
    """Read `"20ms"` or `{ p95 = "20ms", p99 = "50ms" }`."""
    if not isinstance(table.value, dict):
        return [replace(blank, target=table.duration_ms())]
    entries = table.table("")
    if not entries:
        raise table.error('is empty; write { p95 = "250ms" } or remove it')
    for entry in entries:
        if entry.percentile() is None:
            advice = "use a percentile such as p95, or max"
            if blank.step is not None:
                dotted = shorten(toml_string(f"{blank.step}.{entry.key}"))
                advice += f"; if the step's name has a dot, write {dotted}"
            raise entry.unknown(_PERCENTILE_KEYS, advice)
    return [line for _, line in _ceilings(entries, blank)]


def _token_lines(entry: Entry, blank: Budget) -> list[Budget]:
    return _bare_or_ceilings(entry, replace(blank, metric=entry.name))


def _rate_lines(entry: Entry, blank: Budget) -> list[Budget]:
    metric = next(metric for metric, key in RATE_KEYS.items() if key == entry.name)
    return [replace(blank, metric=metric, percentile=None, target=entry.fraction(), unit="rate")]


def _floor_lines(table: Entry, blank: Budget) -> list[Budget]:
    entries = table.table(_FLOOR_EXAMPLE)
    if not entries:
        raise table.error(f"is empty; write {_FLOOR_EXAMPLE} or remove it")
    if len(entries) > _MAX_FLOORS:
        raise table.error(f"over {_MAX_FLOORS} scores in one table; remove some")
    for entry in entries:
        if not entry.key.strip():
            raise entry.error(f"names no score; write {_FLOOR_EXAMPLE}")
        if isinstance(entry.value, dict):
            raise entry.error(
                "a floor is one number, on the mean; if the score's name has a dot, quote it"
            )
    blank = replace(blank, percentile=None, unit="score")
    return [replace(blank, metric=SCORE_METRIC + e.key, target=e.score()) for e in entries]


def _step_lines(table: Entry, blank: Budget) -> list[Budget]:
    steps = table.table(f'[actions.{shorten(toml_key(blank.action))}.steps], then auth = "20ms"')
    return [
        line for step in steps for line in _bare_or_ceilings(step, replace(blank, step=step.key))
    ]


def _rules(array: Entry) -> list[Rule]:
    if not isinstance(array.value, list):
        raise array.error(f"expected a list of tables; write {_RULE_EXAMPLE}")
    numbered = enumerate(array.value, start=1)
    return [_rule(Entry(rule, place=f"{array.place}[{number}]")) for number, rule in numbered]


def _rule(table: Entry) -> Rule:
    fields = {}
    for entry in table.settings(_RULE_EXAMPLE):
        if entry.name not in Rule.model_fields:
            raise entry.unknown(Rule.model_fields)
        fields[entry.name] = entry.text()
    for required in ("span", "step"):
        if required not in fields:
            raise table.error(f'has no {required}; add {required} = "..."')
    return Rule.model_validate(fields)


def _cold_starts(entry: Entry) -> str:
    return entry.choice("include", "exclude")


_FILE: dict[str, Setting] = {
    "window": ("window_ms", Entry.duration_ms),
    "environment": ("environment", Entry.text),
    "cold_starts": ("cold_starts", _cold_starts),
    "min_regression": ("min_regression", Entry.fraction),
    "actions": ("actions", _actions),
    "rules": ("rules", _rules),
    "alerts": ("alerts", read_alerts),
    "burn_rates": ("burn_rates", read_burn_rates),
    "dashboard_url": ("dashboard_url", read_url),
    "retention": ("retention", read_retention),
    "drop_attributes": ("drop_attributes", read_globs),
}
_ACTION: dict[str, Setting] = {
    "optional": ("optional", Entry.flag),
    "service": ("service", Entry.text),
    "where": ("where", Entry.text),
    "abandon_after": ("abandon_after_ms", Entry.duration_ms),
    "cold_starts": ("cold_starts", _cold_starts),
}
_LINES: dict[str, LineReader] = {
    **dict.fromkeys(TOKEN_METRICS, _token_lines),
    **dict.fromkeys(RATE_KEYS.values(), _rate_lines),
    "min_score": _floor_lines,
    "steps": _step_lines,
}

"""Turn the tables of a budgets file into the model.

To add a setting, add its field to the model and its reader to `_FILE` or `_ACTION`.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tailgate_budgets.alerts import read_alerts, read_burn_rates, read_url
from tailgate_budgets.lines import LINES, PERCENTILE_KEYS, ceilings
from tailgate_budgets.model import (
    DEFAULT_PERCENTILE,
    NET_DURATION,
    ActionBudget,
    Budget,
    Budgets,
    LatencyCost,
    Rule,
    main_percentile,
)
from tailgate_budgets.retention import read_globs, read_retention
from tailgate_budgets.rules import read_rules
from tailgate_budgets.sampling import read_tail_sampling
from tailgate_budgets.values import BadEntry, Entry, shorten, toml_string

Setting = tuple[str, Callable[[Entry], object]]  # the model's field, and how to read it
MAX_SEGMENTS = 50
MAX_PER_KEYS = 5
_COST_KEYS = ("value", "loss", "per")
_COST_EXAMPLE = 'latency_cost = { value = 0.40, loss = "1%", per = "100ms" }'


def read_budgets(document: dict[str, Any]) -> Budgets:
    fields = {}
    for entry in Entry(document).settings(""):
        if entry.name not in _FILE:
            raise _unknown_in_file(entry)
        field, read = _FILE[entry.name]
        fields[field] = read(entry)
    budgets = Budgets.model_validate(fields)
    policies = [
        budget.tail_sampling.model_copy(update={"action": name})
        for name, budget in budgets.actions.items()
        if budget.tail_sampling
    ]
    weighing = [Rule(sampling=each) for each in (*policies, budgets.tail_sampling) if each]
    return budgets.model_copy(update={"rules": budgets.rules + weighing})


def _unknown_in_file(entry: Entry) -> BadEntry:
    if entry.name in _ACTION or entry.name in LINES or entry.percentile():
        return entry.error("belongs to an action; put it under [actions.NAME]")
    if isinstance(entry.value, dict):
        return entry.unknown(_FILE, f"for an action, write [actions.{shorten(entry.place)}]")
    return entry.unknown(_FILE)


def _actions(table: Entry) -> dict[str, ActionBudget]:
    return {entry.key: _action(entry) for entry in table.table("[actions.NAME]")}


def _action(table: Entry) -> ActionBudget:
    return _budget(
        table, Budget(table.key, None, "duration", DEFAULT_PERCENTILE, 0.0, "ms", "file")
    )


def _budget(table: Entry, blank: Budget) -> ActionBudget:
    """Of an action, or of a segment. Without percentiles of its own, `blank`'s is the main one."""
    entries = list(table.settings(f'[{table.place}], then p95 = "1.2s"'))
    own = dict(ceilings(entries, blank))
    if own:
        blank = replace(blank, percentile=main_percentile(own.values()))
    fields: dict[str, object] = {}
    lines: list[Budget] = []
    for entry in entries:
        if entry.key in own:
            lines.append(own[entry.key])
        elif entry.name in LINES:
            lines += LINES[entry.name](entry, blank)
        elif entry.name in _ACTION:
            field, read = _ACTION[entry.name]
            fields[field] = read(entry)
        elif entry.name == "segments":
            fields["segments"] = _segments(entry, blank)
        elif entry.name != "per_output_token":
            raise _unknown_in_action(entry, table)
    for entry in entries:
        if entry.name == "per_output_token":
            lines = _growing(entry, lines, list(own.values()))
    return ActionBudget.model_validate({**fields, "lines": lines})


def _growing(entry: Entry, lines: list[Budget], durations: list[Budget]) -> list[Budget]:
    if not durations:
        raise entry.error('has no ceiling to add to; write one beside it, like p95 = "500ms"')
    allowance = entry.duration_ms()
    return [
        replace(line, metric=NET_DURATION, per_token_ms=allowance) if line in durations else line
        for line in lines
    ]


def _segments(table: Entry, blank: Budget) -> dict[str, ActionBudget]:
    if blank.segment is not None:
        raise table.error("a segment has no segments; write another, with both conditions")
    entries = table.table(f"[{table.place}.NAME], then where = ...")
    if len(entries) > MAX_SEGMENTS:
        raise table.error(f"over {MAX_SEGMENTS} segments; to judge many values apart, use per")
    segments = {}
    for entry in entries:
        if not entry.key.strip() or "=" in entry.key:
            raise entry.error("needs a name without =, such as enterprise")
        segments[entry.key] = found = _budget(entry, replace(blank, segment=entry.key))
        if not (found.where or found.service or found.window_ms or found.cold_starts):
            example = """where = "attributes->>'tier' = 'enterprise'\""""
            raise entry.error(f"selects no requests of its own; add a line like {example}")
        if found.tail_sampling:
            raise entry.error("cannot have its own tail_sampling; move that to the action")
        if not found.lines:
            raise entry.error('has no budget; add one, like p95 = "800ms"')
    return segments


def _per(entry: Entry) -> tuple[str, ...]:
    if len(keys := entry.texts('per = ["region"]')) > MAX_PER_KEYS:
        raise entry.error(f"over {MAX_PER_KEYS} keys; remove some")
    return keys


def _latency_cost(table: Entry) -> LatencyCost:
    entries = {entry.name: entry for entry in table.settings(_COST_EXAMPLE)}
    for entry in entries.values():
        if entry.name not in (*_COST_KEYS, "currency"):
            raise entry.unknown((*_COST_KEYS, "currency"))
    if missing := [key for key in _COST_KEYS if key not in entries]:
        raise table.error(f"has no {missing[0]}; write {_COST_EXAMPLE}")
    value = entries["value"].value
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e12:
        raise entries["value"].error("expected what a request is worth, as a number like 0.40")
    return LatencyCost(
        value=value,
        loss=entries["loss"].fraction(),
        per_ms=entries["per"].duration_ms(),
        currency=entries["currency"].text() if "currency" in entries else None,
    )


def _unknown_in_action(entry: Entry, action: Entry) -> BadEntry:
    if entry.name in _FILE:
        return entry.error("applies to the whole file; move it above the first [table]")
    known = [*PERCENTILE_KEYS, *LINES, *_ACTION, "segments", "per_output_token"]
    if isinstance(entry.value, dict):
        dotted = shorten(toml_string(f"{action.key}.{entry.key}"))
        return entry.unknown(known, f"if the action's name has a dot, write [actions.{dotted}]")
    return entry.unknown(known, f"use {', '.join(known)}; a step goes under [{action.place}.steps]")


def _trace_url(entry: Entry) -> str:
    url, known = read_url(entry), ("{trace_id}", "{span_id}", "{start_ms}", "{end_ms}")
    if unknown := sorted(set(re.findall(r"\{\w+\}", url)).difference(known)):
        raise entry.error(f"cannot fill in {unknown[0]}; it knows {', '.join(known)}")
    if "{trace_id}" not in url:
        raise entry.error('lacks {trace_id}; write one like "https://host/trace/{trace_id}"')
    return url


def _cold_starts(entry: Entry) -> str:
    return entry.choice("include", "exclude")


_FILE: dict[str, Setting] = {
    "window": ("window_ms", Entry.duration_ms),
    "environment": ("environment", Entry.text),
    "cold_starts": ("cold_starts", _cold_starts),
    "min_regression": ("min_regression", Entry.fraction),
    "include": ("include", lambda entry: entry.texts('include = ["teams/*.toml"]')),
    "actions": ("actions", _actions),
    "rules": ("rules", read_rules),
    "tail_sampling": ("tail_sampling", read_tail_sampling),
    "alerts": ("alerts", read_alerts),
    "burn_rates": ("burn_rates", read_burn_rates),
    "dashboard_url": ("dashboard_url", read_url),
    "trace_url": ("trace_url", _trace_url),
    "retention": ("retention", read_retention),
    "drop_attributes": ("drop_attributes", read_globs),
}
_ACTION: dict[str, Setting] = {
    "optional": ("optional", Entry.flag),
    "service": ("service", Entry.text),
    "where": ("where", Entry.text),
    "abandon_after": ("abandon_after_ms", Entry.duration_ms),
    "cold_starts": ("cold_starts", _cold_starts),
    "window": ("window_ms", Entry.duration_ms),
    "per": ("per", _per),
    "objective": ("objective_ms", Entry.duration_ms),
    "latency_cost": ("latency_cost", _latency_cost),
    "tail_sampling": ("tail_sampling", read_tail_sampling),
}

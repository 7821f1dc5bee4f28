"""How the budgets file and the orders of commands change a lake's state."""

import json
import time
from collections.abc import Sequence

from tailgate_budgets import Budgets, Rule
from tailgate_cluster.lake import Objects, State, journal
from tailgate_cluster.lake.journal import Content, Item
from tailgate_collector.pipeline.writer import attribute_keys
from tailgate_sql.schema import rules

_DAY_S = 86_400


def follow(state: State, budgets: Budgets, rules_too: bool, retention_too: bool) -> None:
    if rules_too and rules.encode(budgets.rules) != state.rules:
        _use_rules(state, rules.encode(budgets.rules))
    if retention_too:
        limits = budgets.retention
        state.retention = limits.model_dump() | {"max_bytes": limits.stated_max_bytes}
    if state.retention:
        oldest_s = max(time.time() - state.limits.rollups_ms / 1000, 0)
        state.rollups_from_s = oldest_s // _DAY_S * _DAY_S
    state.keys = sorted({*state.keys, *attribute_keys(budgets)} - set(state.too_varied))


def _use_rules(state: State, encoded: str) -> None:
    """Every group is now stale, and its rules may give other names."""
    state.rules, state.rules_number = encoded, state.rules_number + 1
    state.names, state.pooled = {}, {}


def order_rebuild(objects: Objects, wanted: Sequence[Rule]) -> Item:
    return _order(objects, rules=rules.encode(wanted))


def order_setting(objects: Objects, key: str, value: str) -> Item:
    """An empty value removes it."""
    return _order(objects, settings={key: value})


def _order(objects: Objects, **wanted: object) -> Item:
    return journal.put(objects, Content.ORDER, [(journal.COUNTS, json.dumps(wanted).encode())])


def obey(state: State, objects: Objects, order: Item) -> None:
    for _, record in journal.records(objects, order):
        wanted = json.loads(record)
        if "rules" in wanted:
            _use_rules(state, wanted["rules"])
            state.keys, state.too_varied, state.key_values = [], [], {}
        settings = state.settings | wanted.get("settings", {})
        state.settings = {key: value for key, value in settings.items() if value}

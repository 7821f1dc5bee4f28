"""The duration ceilings in budgets.toml. Tailgate's commands check the file; this only reads it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tailgate._settings.budgets import positive_ms
from tailgate._settings.log import warn_once
from tailgate._settings.text import decode_text
from tailgate._settings.toml import MAX_TOML_BYTES, parse_toml, percentile_of

Ceilings = dict[str, float]  # milliseconds by "p95", "p100" or BARE
BARE = "budget"


@dataclass(frozen=True)
class ActionCeilings:
    own: Ceilings = field(default_factory=dict)
    steps: dict[str, Ceilings] = field(default_factory=dict)


def read_budgets(given: str | os.PathLike[str] | None) -> dict[str, ActionCeilings]:
    try:
        path = Path(given or "budgets.toml").expanduser()
        if not given and not path.is_file():
            return {}
        with path.open("rb") as file:
            if len(data := file.read(MAX_TOML_BYTES + 1)) > MAX_TOML_BYTES:
                raise ValueError("it is over 1 MiB")
        document = parse_toml(decode_text(data))
        actions = _table(_setting(document, "actions"))
        return {name: _action(_table(table)) for name, table in actions.items()}
    except Exception as error:
        name = given or "budgets.toml"
        warn_once(f"cannot read {name}, so only budgets in code apply in this process: {error}")
        return {}


def percentile_key(typed: str) -> str | None:
    """One spelling for each percentile."""
    rank = percentile_of(typed)
    return None if rank is None else f"p{rank:g}"


def _action(table: Mapping[str, Any]) -> ActionCeilings:
    steps = _table(_setting(table, "steps"))
    return ActionCeilings(_ceilings(table), {name: _ceilings(steps[name]) for name in steps})


def _ceilings(value: object) -> Ceilings:
    ceilings = {}
    typed = value.items() if isinstance(value, dict) else [(None, value)]
    for name, duration in typed:
        if key := BARE if name is None else percentile_key(name):
            try:
                ceilings[key] = positive_ms(duration)
            except ValueError as error:
                warn_once(f"ignoring a budget in the budgets file: {error}")
    return ceilings


def _setting(table: Mapping[str, Any], name: str) -> object:
    return next((value for key, value in table.items() if key.strip().lower() == name), None)


def _table(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}

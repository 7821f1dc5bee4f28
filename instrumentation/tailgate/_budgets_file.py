"""The duration ceilings in budgets.toml. Tailgate's commands check the file; this only reads it."""

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tailgate._budgets import positive_ms
from tailgate._log import warn_once

Ceilings = dict[str, float]  # milliseconds by "p95", "p100" or BARE
BARE = "budget"

_MAX_BYTES = 1 << 20
_PERCENTILE = re.compile(r"p(\d{1,6})(?:[._](\d{1,6}))?")
_STRING_OR_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|#.*)""")
_DOTTED_PERCENTILE = re.compile(r"(?<![\w-])([pP]\d+)\.(\d+)(?= *=)")
_ODD_SPACE = re.compile(r"[^\S\n]|[\u200b\ufeff\x1a]")
_DEEP_KEY = re.compile(r"(?:\. *+[\w-]++ *+){32}")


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
            document = _parse(file.read(_MAX_BYTES + 1))
        actions = _table(_setting(document, "actions"))
        return {name: _action(_table(table)) for name, table in actions.items()}
    except Exception as error:
        name = given or "budgets.toml"
        warn_once(f"cannot read {name}, so only budgets in code apply in this process: {error}")
        return {}


def percentile_key(typed: str) -> str | None:
    """One spelling for each percentile."""
    key = typed.strip().lower()
    found = _PERCENTILE.fullmatch("p100" if key == "max" else key)
    return f"p{float(f'{found[1]}.{found[2] or 0}'):g}" if found else None


def _parse(data: bytes) -> dict[str, Any]:
    import tomllib  # most processes have no file, and need not import it

    if len(data) > _MAX_BYTES:
        raise ValueError("it is over 1 MiB")
    parts = _STRING_OR_COMMENT.split(re.sub(r"\r+\n?", "\n", data.decode(_encoding(data))))
    parts[::2] = [_DOTTED_PERCENTILE.sub(r"\1_\2", _ODD_SPACE.sub(" ", p)) for p in parts[::2]]
    if _DEEP_KEY.search("_".join(parts[::2])):  # tomllib takes quadratic memory on these
        raise ValueError("it is nested too deeply")
    return tomllib.loads("".join(parts))


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(b"\0", 0, 2), "utf-8")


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

"""How a store remembers the rules that shaped its facts, and which facts still await them."""

import json
from collections.abc import Sequence

from tailgate_budgets import Rule

RULES = "rules"
STALE = "stale_batches"
COMPLETE = "complete_batches"  # the last batch whose absent parents are no longer waited for


def encode(rules: Sequence[Rule]) -> str:
    return json.dumps([rule.model_dump(exclude_none=True) for rule in rules])


def decode(setting: str | None) -> list[Rule]:
    return [Rule.model_validate(rule) for rule in json.loads(setting or "[]")]


def stale_batches(setting: str | None) -> tuple[int, int]:
    """Batches after the first number, through the second, have facts from earlier rules."""
    after, through = (setting or "0 0").split()
    return int(after), int(through)

"""How long an action or step may take, once the budgets file is laid over the budgets in code."""

import math
from collections.abc import Mapping
from functools import lru_cache

from tailgate import attributes as names
from tailgate._core.span import Spec
from tailgate._settings.budgets import DEFAULT_PERCENTILE, tightest_ns
from tailgate._settings.budgets_file import BARE, ActionCeilings, Ceilings, percentile_key

_NONE = ActionCeilings()


class FileCeilings:
    def __init__(self) -> None:
        self.ceiling_ns = lru_cache(maxsize=4096)(self._merge)
        self.replace({})

    def replace(self, actions: Mapping[str, ActionCeilings]) -> None:
        self.actions = actions
        self.least_ns = min((tightest_ns(each.own) for each in actions.values()), default=math.inf)
        self.ceiling_ns.cache_clear()

    def _merge(self, action: Spec, step: Spec | None) -> float:
        filed = self.actions.get(action.attributes.get(names.ACTION, ""), _NONE)
        declared = _declared(action)
        if step is None:
            return tightest_ns({**declared, **filed.own})
        in_file = filed.steps.get(step.attributes.get(names.STEP, ""), {})
        in_code = _placed(_declared(step), filed.own or declared)
        return tightest_ns({**in_code, **_placed(in_file, filed.own)})


def _declared(spec: Spec) -> Ceilings:
    items = (item.partition("=") for item in spec.attributes.get(names.BUDGET, "").split())
    return {percentile_key(key) or BARE: float(ms) for key, _, ms in items if ":" not in key}


def _placed(step: Ceilings, action: Ceilings) -> Ceilings:
    """A bare budget stands at the action's first percentile."""
    first = next((key for key in action if key != "p100"), DEFAULT_PERCENTILE)
    return {first if key == BARE else key: ms for key, ms in step.items()}


file_ceilings = FileCeilings()

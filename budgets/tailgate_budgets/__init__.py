"""What a team declares: the budgets file's model, its reader and its writer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailgate_budgets.errors import TailgateError

if TYPE_CHECKING:
    from tailgate_budgets.declared import declared_lines
    from tailgate_budgets.files import BudgetsFile, load, parse
    from tailgate_budgets.model import ActionBudget, Budget, Budgets, Rule
    from tailgate_budgets.writer import render

__all__ = [
    "ActionBudget",
    "Budget",
    "Budgets",
    "BudgetsFile",
    "Rule",
    "TailgateError",
    "declared_lines",
    "load",
    "parse",
    "render",
]


def __getattr__(name: str) -> Any:
    """The models need pydantic, which a command that only needs the error should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{x}") for x in ("model", "files", "declared", "writer"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))

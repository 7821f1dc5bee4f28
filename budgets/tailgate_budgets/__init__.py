"""What a team declares: the budgets file's model, its reader and its writer."""

from tailgate_budgets.declared import declared_lines
from tailgate_budgets.errors import TailgateError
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

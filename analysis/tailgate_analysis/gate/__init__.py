"""Whether a change may ship."""

from tailgate_analysis.gate.outcome import Gate, Outcome, check_budgets, check_change
from tailgate_analysis.gate.sides import Sides, choose_sides

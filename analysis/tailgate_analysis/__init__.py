"""Verdicts and breakdowns. `connect()` gives them, and SQL, as Polars frames."""

from tailgate_analysis.connection import Connection, connect
from tailgate_analysis.selection.traffic import Traffic
from tailgate_budgets import TailgateError

__all__ = ["Connection", "TailgateError", "Traffic", "connect"]

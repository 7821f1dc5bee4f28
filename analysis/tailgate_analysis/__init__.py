"""Verdicts and breakdowns. `connect()` gives them, and SQL, as Polars frames."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tailgate_analysis.connection import Connection, Traffic, connect
    from tailgate_budgets import TailgateError

__all__ = ["Connection", "TailgateError", "Traffic", "connect"]


def __getattr__(name: str) -> Any:
    """The connection imports every topic, which a command that needs one should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tailgate_analysis import connection

    return getattr(connection, name)

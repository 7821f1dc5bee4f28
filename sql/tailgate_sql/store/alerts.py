"""What the monitor keeps: the state of alerts, messages not yet sent, and known regressions."""

from collections.abc import Sequence

import polars as pl

from tailgate_sql.schema import HISTORY
from tailgate_sql.store.writing import Store

OutboxRow = tuple[int, str, str]  # a message's number, its destination and its JSON

_STATE = "alerts"
_WIDEN_FINDINGS = """
    INSERT INTO _findings BY NAME FROM incoming ON CONFLICT DO UPDATE SET
        earliest = least(earliest, excluded.earliest), latest = greatest(latest, excluded.latest)
"""


def load(store: Store) -> tuple[str | None, list[OutboxRow]]:
    """The state as JSON, and the outbox, oldest first."""
    return store.setting(_STATE), store.execute("FROM _outbox ORDER BY number").rows()


def save(store: Store, state: str, messages: Sequence[OutboxRow]) -> None:
    store.set_setting(_STATE, state)
    if messages:
        incoming = pl.DataFrame(messages, ["number", "destination", "message"], orient="row")
        store.execute("INSERT INTO _outbox FROM incoming", incoming=incoming)


def remove_message(store: Store, number: int) -> None:
    store.execute("DELETE FROM _outbox WHERE number = ?", [number])


def remember_findings(store: Store, identities: pl.DataFrame, history: str | None) -> None:
    """A known regression keeps its id, and the range in which it may have begun widens."""
    store.execute(_WIDEN_FINDINGS, incoming=identities.unique("id"))
    if history:
        store.set_setting(HISTORY, history)

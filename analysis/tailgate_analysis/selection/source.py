"""A store to read, with the budgets that apply to it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tailgate_analysis.text import counted
from tailgate_budgets import Budgets, BudgetsFile
from tailgate_sql.files import Location
from tailgate_sql.query import Client, open_client
from tailgate_sql.read import Reader

_LOSS_IS_NEWS_HOURS = 24


@dataclass(frozen=True)
class Source:
    client: Client
    budgets: Callable[[], Budgets]
    is_plain: bool = True  # every condition that a user wrote only compares values

    @property
    def reader(self) -> Reader:
        return Reader(self.client, self.is_plain)


def open_source(
    db: Location | str | None,
    url: str | None,
    token: str | None,
    budgets: Path | str | Budgets | None,
) -> Source:
    client = open_client(db, url, token)
    if isinstance(budgets, Budgets):
        return Source(client, lambda: budgets)
    return Source(client, BudgetsFile(budgets).current)


def store_notes(source: Source) -> list[str]:
    """What qualifies every figure from this store."""
    budgets, reader = source.budgets(), source.reader
    rules, rebuilt = reader.rules()
    notes = list(budgets.warnings)
    if budgets.path and budgets.rules != rules:
        notes.append(
            f"The steps or weights shown follow other rules than those in {budgets.path}; "
            "run `tailgate rebuild` to apply these."
        )
    elif rebuilt < 1:
        notes.append(
            f"Steps are {rebuilt:.0%} rebuilt; a running server carries on, "
            "or `tailgate rebuild` finishes it."
        )
    elif reader.has_old_format():
        notes.append(
            "An earlier Tailgate derived these steps; `tailgate rebuild` upgrades the store and "
            "corrects them."
        )
    notes += reader.pooling_warnings()
    if lost := reader.recent_counts(_LOSS_IS_NEWS_HOURS).get("lost"):
        notes.append(f"A damaged journal or log lost {counted(lost, 'acknowledged span')}.")
    if dropped := reader.spans_dropped_by_senders():
        notes.append(f"Applications dropped {counted(dropped, 'span')} before sending them.")
    return notes

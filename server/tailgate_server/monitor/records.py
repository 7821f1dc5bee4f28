"""What the monitor keeps in the store. Each write is one short transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from tailgate_analysis.alerting import Message
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store, alerts
from tailgate_sql.store.alerts import OutboxRow


@dataclass(frozen=True)
class QueuedMessage:
    number: int
    destination: str
    message: Message


class Records(Protocol):
    @property
    def data_version(self) -> int:
        """Changes when there is something new to evaluate."""

    @property
    def term(self) -> int | None:
        """None while another server sends the alerts. Records are loaded anew when it changes."""

    def load(self) -> tuple[str | None, Sequence[OutboxRow]]: ...

    def remember_findings(self, identities: pl.DataFrame, history: str | None) -> None: ...

    def save(self, state: str, messages: Sequence[OutboxRow]) -> None:
        """Together, so that after a crash an alert is either queued or raised again."""

    def remove(self, number: int) -> None: ...

    def close(self) -> None: ...


class StoreRecords:
    term = 0

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._own_writes = 0
        self._is_closed = False

    @property
    def data_version(self) -> int:
        return self._writer.store.version - self._own_writes

    def load(self) -> tuple[str | None, Sequence[OutboxRow]]:
        with self._writer.lock:
            return alerts.load(self._writer.store)

    def remember_findings(self, identities: pl.DataFrame, history: str | None) -> None:
        with self._writing() as store:
            alerts.remember_findings(store, identities, history)

    def save(self, state: str, messages: Sequence[OutboxRow]) -> None:
        with self._writing() as store:
            alerts.save(store, state, messages)

    def remove(self, number: int) -> None:
        with self._writer.lock:
            if not self._is_closed:  # a slow reply may come after the server has stopped
                with self._writing() as store:
                    alerts.remove_message(store, number)

    def close(self) -> None:
        with self._writer.lock:
            self._is_closed = True

    @contextmanager
    def _writing(self) -> Iterator[Store]:
        with self._writer.lock, self._writer.store.transaction():
            yield self._writer.store
            self._own_writes += 1

"""What the monitor keeps in the store. Each write is one short transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from tailgate_analysis.alerting import AlertState, Message
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store, alerts


@dataclass(frozen=True)
class QueuedMessage:
    number: int
    destination: str
    message: Message


class Records:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._own_writes = 0
        self._is_closed = False

    @property
    def data_version(self) -> int:
        """Changes with every commit but the monitor's own."""
        return self._writer.store.version - self._own_writes

    def load(self) -> tuple[AlertState, list[QueuedMessage]]:
        with self._writer.lock:
            state, rows = alerts.load(self._writer.store)
        queued = [QueuedMessage(n, to, Message.model_validate_json(text)) for n, to, text in rows]
        return AlertState.model_validate_json(state or "{}"), queued

    def remember_findings(self, identities: pl.DataFrame) -> None:
        with self._writing() as store:
            alerts.remember_findings(store, identities)

    def save(self, state: AlertState, messages: Sequence[QueuedMessage]) -> None:
        """Together, so that after a crash an alert is either queued or raised again."""
        rows = [(x.number, x.destination, x.message.model_dump_json()) for x in messages]
        with self._writing() as store:
            alerts.save(store, state.model_dump_json(), rows)

    def remove(self, queued: QueuedMessage) -> None:
        with self._writer.lock:
            if not self._is_closed:  # a slow reply may come after the server has stopped
                with self._writing() as store:
                    alerts.remove_message(store, queued.number)

    def close(self) -> None:
        with self._writer.lock:
            self._is_closed = True

    @contextmanager
    def _writing(self) -> Iterator[Store]:
        with self._writer.lock, self._writer.store.transaction():
            yield self._writer.store
            self._own_writes += 1

"""What the monitor keeps in the store. Each write is one short transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from tailgate_analysis.alerting import AlertState, Message
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store

_LEDGER = "alerts"
_WIDEN_FINDINGS = """
    INSERT INTO _findings BY NAME FROM incoming ON CONFLICT DO UPDATE SET
        earliest = least(earliest, excluded.earliest), latest = greatest(latest, excluded.latest)
"""


@dataclass(frozen=True)
class Letter:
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

    def load(self) -> tuple[AlertState, list[Letter]]:
        with self._writer.lock:
            ledger = self._writer.store.setting(_LEDGER)
            rows = self._writer.store.execute("FROM _outbox ORDER BY number").rows()
        letters = [Letter(n, name, Message.model_validate_json(text)) for n, name, text in rows]
        return AlertState.model_validate_json(ledger or "{}"), letters

    def remember_findings(self, identities: pl.DataFrame) -> None:
        with self._writing() as store:
            store.execute(_WIDEN_FINDINGS, incoming=identities.unique("id"))

    def save(self, ledger: AlertState, letters: Sequence[Letter]) -> None:
        """Together, so that after a crash an alert is either queued or still news."""
        with self._writing() as store:
            store.set_setting(_LEDGER, ledger.model_dump_json())
            if letters:
                rows = [(x.number, x.destination, x.message.model_dump_json()) for x in letters]
                incoming = pl.DataFrame(rows, ["number", "destination", "message"], orient="row")
                store.execute("INSERT INTO _outbox FROM incoming", incoming=incoming)

    def strike(self, letter: Letter) -> None:
        with self._writer.lock:
            if not self._is_closed:  # a slow reply may come after the server has stopped
                with self._writing() as store:
                    store.execute("DELETE FROM _outbox WHERE number = ?", [letter.number])

    def close(self) -> None:
        with self._writer.lock:
            self._is_closed = True

    @contextmanager
    def _writing(self) -> Iterator[Store]:
        with self._writer.lock, self._writer.store.transaction():
            yield self._writer.store
            self._own_writes += 1

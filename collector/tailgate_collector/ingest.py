"""The live pipeline: one thread moves what the inbox holds into the store."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import duckdb
import polars as pl

from tailgate_budgets import Budgets
from tailgate_collector import deliveries, journal
from tailgate_collector.deliveries import Delivery
from tailgate_collector.inbox import Inbox, Load
from tailgate_collector.journal import Journal
from tailgate_collector.writer import Landed, Writer

_FLUSH_EVERY_S = 0.5
_RETRY_EVERY_S = 1.0
_STORAGE_FAULTS = (OSError, MemoryError, duckdb.OperationalError, duckdb.FatalException)

log = logging.getLogger("tailgate")


class Ingest:
    def __init__(self, writer: Writer, budgets: Callable[[], Budgets]) -> None:
        self.writer = writer
        self._budgets = budgets
        self._journal = Journal(writer.store.path)
        self.inbox = Inbox(self._journal)
        self._rebuilt: float | None = None
        self._storing: Load | None = None
        self._rounds = 0
        self._round_ended = threading.Condition()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tailgate-ingest", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Refuse further deliveries, and store those that were acknowledged."""
        self.inbox.closed_because = "the collector is shutting down"
        self._stopping.set()
        self.inbox.hurry()
        self._thread.join()
        self._journal.close()

    def settle(self, timeout_s: float) -> None:
        """Wait until what was acknowledged before this call can be queried."""
        with self._round_ended:
            if self._rounds and not self._storing and not self.inbox.waiting.first_arrival:
                return
            deadline = time.monotonic() + timeout_s
            for _ in range(2):  # the round under way may have taken its load already
                goal = self._rounds + 1
                self.inbox.hurry()
                while self._rounds < goal and (left := deadline - time.monotonic()) > 0:
                    self._round_ended.wait(left)

    def health(self) -> dict[str, Any]:
        loads = [load for load in (self._storing, self.inbox.waiting) if load]
        arrivals = [load.first_arrival for load in loads if load.first_arrival]
        return {
            "status": "unavailable" if self.inbox.closed_because else "ok",
            "problem": self.inbox.closed_because,
            "waiting_spans": sum(load.spans for load in loads),
            "lag_s": round(time.monotonic() - min(arrivals), 3) if arrivals else 0.0,
            "rebuilt": self._rebuilt,
        }

    def recover(self) -> None:
        """Store what an earlier collector acknowledged and left in the journal."""
        for segment in self._journal.left_over:
            recovered = [deliveries.from_record(*record) for record in journal.records(segment)]
            self._store(Load(recovered, [segment]))
        self._journal.left_over = []

    def _run(self) -> None:
        self._persist(lambda: self.writer.use_rules(self._budgets().rules))
        self._persist(self.recover)
        due, is_last = time.monotonic(), False
        while not is_last:
            is_last = self._stopping.is_set()
            self._storing = self.inbox.waiting
            self._storing = load = self.inbox.take(0 if is_last else due - time.monotonic())
            due = time.monotonic() + _FLUSH_EVERY_S
            self._persist(lambda: self._store(load))  # noqa: B023 (called at once)
            with self._round_ended:
                self._storing, self._rounds = None, self._rounds + 1
                self._round_ended.notify_all()
            if not is_last:
                self._persist(lambda: self._keep_up_with_rules(due))  # noqa: B023

    def _keep_up_with_rules(self, due: float) -> None:
        self.writer.use_rules(self._budgets().rules)
        self._rebuilt = self.writer.rebuild_some()
        while self._rebuilt is not None and time.monotonic() < due:
            self._rebuilt = self.writer.rebuild_some()

    def _persist(self, work: Callable[[], None]) -> None:
        """Retry while the store cannot be written, and turn senders away meanwhile."""
        while True:
            try:
                work()
            except (Exception, pl.exceptions.PanicException) as error:
                problem = f"the store cannot be written: {error!s}".splitlines()[0]
                if not self.inbox.closed_because:
                    log.error("%s; senders are asked to retry", problem)
                    self.inbox.closed_because = problem
                if self._stopping.wait(_RETRY_EVERY_S):
                    return  # the journal keeps it for the next start
            else:
                if not self._stopping.is_set():
                    self.inbox.closed_because = None
                return

    def _store(self, load: Load) -> None:
        if load.deliveries or load.refused:
            self._store_all_but_faulty(load.deliveries, load.refused)
        for segment in load.segments:
            segment.unlink(missing_ok=True)

    def _store_all_but_faulty(self, batch: Sequence[Delivery], refused: Counter[str]) -> None:
        def count(landed: Landed) -> None:
            counts = {f"refused: {reason}": number for reason, number in refused.items()}
            self.writer.store.count(
                {"accepted": landed.new, "duplicate": landed.duplicates} | counts
            )

        try:
            self.writer.write(deliveries.spans_of(batch), count)
        except _STORAGE_FAULTS:
            raise
        except (Exception, pl.exceptions.PanicException):
            if len(batch) > 1:
                self._store_all_but_faulty(batch[: len(batch) // 2], refused)
                self._store_all_but_faulty(batch[len(batch) // 2 :], Counter())
            elif batch:
                self._set_aside(batch[0])

    def _set_aside(self, delivery: Delivery) -> None:
        path = self._journal.folder / f"{time.time_ns()}.faulty"
        log.exception("A request's spans could not be stored; they are kept in %s", path)
        path.write_bytes(journal.frame(delivery.encoding, delivery.record))

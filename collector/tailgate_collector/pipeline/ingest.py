"""The live pipeline: one thread stores what others take from the queue and prepare."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import polars as pl

from tailgate_budgets import Budgets
from tailgate_collector.pipeline.flush import FAULTS, Flusher, first_line
from tailgate_collector.pipeline.journal import Journal
from tailgate_collector.pipeline.losses import count_losses, describe_loss
from tailgate_collector.pipeline.maintenance import Maintenance
from tailgate_collector.pipeline.preparing import Batch, Preparer
from tailgate_collector.pipeline.queue import IngestQueue
from tailgate_collector.pipeline.recovery import Recovery
from tailgate_collector.pipeline.writer import Writer, WriteResult
from tailgate_sql.files import ledger
from tailgate_sql.files.ledger import IMPORTED, JOURNALED
from tailgate_sql.query.remote import BURST_GAP_S

_SETTLE_IN_TROUBLE_S = 2
_RETRY_EVERY_S = 1.0
_REREAD_EVERY_S = 0.1
_STEADY_AFTER_S = 60
_DEGRADED_FOR_S = 86_400

log = logging.getLogger("tailgate")


class Ingest:
    burst_gap_s = BURST_GAP_S

    def __init__(self, writer: Writer, budgets: Callable[[], Budgets]) -> None:
        self.writer = writer
        self._budgets = budgets
        self._journal = Journal(writer.store.path, writer.store.counter(JOURNALED))
        self._acknowledged = dict(self._journal.ledger.totals)
        writer.budgets = budgets
        self.queue = IngestQueue(self._journal, self._dropped)
        self._globs: tuple[float, tuple[str, ...]] = 0.0, ()  # and until when they hold
        self._flusher = Flusher(writer)
        self._recovery = Recovery(self._journal, self._flusher)
        self._maintenance = Maintenance(writer, budgets)
        self._lost_at = writer.store.counter("last lost")
        self._rounds, self._steady_at = 0, math.inf
        self._round_ended = threading.Condition()
        self._stopping = threading.Event()
        self._preparer = Preparer(self.queue, writer, self._stopping)
        self._thread = threading.Thread(target=self._run, name="tailgate-ingest", daemon=True)

    def _dropped(self) -> tuple[str, ...]:
        """Spares most requests a reading of the budgets file."""
        if (now := time.monotonic()) >= self._globs[0]:
            self._globs = now + _REREAD_EVERY_S, self._budgets().drop_attributes
        return self._globs[1]

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Refuse further deliveries, and store those that were acknowledged."""
        self.queue.closed_because = "the collector is shutting down"
        self._stopping.set()
        self.queue.hurry()
        self._thread.join()
        self._journal.close()
        self._close_ledger()

    def _close_ledger(self) -> None:
        """Once the store itself has everything, there is nothing for the ledger to check."""
        store = self.writer.store
        with suppress(*FAULTS), self.writer.lock:
            if store.counter(JOURNALED) >= self._journal.ledger.totals[JOURNALED]:
                store.execute("CHECKPOINT")
                ledger.remove(store.path)

    def import_spans(self, spans: pl.DataFrame) -> WriteResult:
        """They skip the journal, but the ledger counts them."""
        store, total = self.writer.store, 0

        def count(result: WriteResult) -> None:
            nonlocal total
            store.count({IMPORTED: (total := store.counter(IMPORTED) + result.new)})

        result = self.writer.write(spans, count)
        self._journal.ledger.reach(IMPORTED, total)
        return result

    def settle(self, timeout_s: float) -> bool:
        with self._round_ended:
            earlier = {each for each in self._preparer.unstored() if each.first_arrival}
            if earlier or not self._rounds:  # the first round follows the journal's replay
                self.queue.hurry()
            return self._round_ended.wait_for(
                lambda: self._rounds > 0 and earlier.isdisjoint(self._preparer.unstored()),
                timeout_s,
            )

    def settle_to_answer(self, timeout_s: float) -> bool:
        """A store that cannot be written, as on a full disk, can still be read."""
        timeout_s = _SETTLE_IN_TROUBLE_S if self.queue.closed_because else timeout_s
        return self.settle(timeout_s) or bool(self.queue.closed_because)

    def health(self) -> dict[str, Any]:
        unstored = self._preparer.unstored()
        arrivals = [pending.first_arrival for pending in unstored if pending.first_arrival]
        figures, problem = self._maintenance.figures(), self.queue.problem
        status = "unavailable" if problem else "ok"
        if not problem and time.time() < self._lost_at + _DEGRADED_FOR_S:
            status, problem = "degraded", describe_loss(figures["lost"])
        return {
            "status": status,
            "problem": problem,
            "waiting_spans": sum(pending.spans for pending in unstored),
            "lag_s": round(time.monotonic() - min(arrivals), 3) if arrivals else 0.0,
        } | figures

    def recover(self) -> None:
        """Store what an earlier collector acknowledged and left in the journal."""
        self._count_losses()
        self._recovery.replay()
        self._recovery.retry_suspects()
        if any(self._acknowledged.values()):
            self._close_ledger()

    def _count_losses(self) -> None:
        with self.writer.lock:
            count_losses(self.writer.store, self._acknowledged, self._journal.left_over)
            self._maintenance.read_counts()
            self._lost_at = self.writer.store.counter("last lost")

    def _run(self) -> None:
        self._persist(self._count_losses)
        self._persist(lambda: self.writer.use_rules(self._budgets().rules))
        self._persist(self._recovery.replay)
        self._steady_at = time.monotonic() + _STEADY_AFTER_S
        self._preparer.start()
        while not self._store(self._preparer.next()):
            self._maintenance.run(self._preparer.has_backlog)

    def _store(self, batch: Batch) -> bool:
        """Say whether it was the last."""
        self._persist(lambda: self._flusher.flush(batch.pending, batch.prepared))
        if batch.is_last or time.monotonic() >= self._steady_at:
            self._persist(self._recovery.retry_suspects)
            self._steady_at = math.inf
        self._maintenance.read_counts()
        with self._round_ended:
            self._preparer.finish()
            self._rounds += 1
            self._round_ended.notify_all()
        return batch.is_last

    def _persist(self, work: Callable[[], None]) -> None:
        """Retry while the store cannot be written, and turn senders away meanwhile."""
        while True:
            try:
                work()
            except FAULTS as error:
                problem = f"the store cannot be written: {first_line(error)}"
                if not self.queue.closed_because:
                    log.error("%s; senders are asked to retry", problem)
                    self.queue.closed_because = problem
                with suppress(*FAULTS):
                    self.writer.reopen_if_failed()
                if self._stopping.wait(_RETRY_EVERY_S):
                    return  # the journal keeps it for the next start
                self._maintenance.retain()  # which may make room
            else:
                if self.queue.closed_because and not self._stopping.is_set():
                    log.warning("The store can be written again")
                    self.queue.closed_because = None
                return

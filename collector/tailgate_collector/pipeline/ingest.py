"""The live pipeline: one thread moves what the queue holds into the store."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tailgate_budgets import Budgets
from tailgate_collector.pipeline.flush import FAULTS, Flusher, first_line
from tailgate_collector.pipeline.journal import Journal
from tailgate_collector.pipeline.maintenance import Maintenance
from tailgate_collector.pipeline.queue import IngestQueue, Pending
from tailgate_collector.pipeline.recovery import Recovery
from tailgate_collector.pipeline.writer import Writer

_FLUSH_EVERY_S = 0.5
_RETRY_EVERY_S = 1.0
_REREAD_EVERY_S = 0.1
_STEADY_AFTER_S = 60

log = logging.getLogger("tailgate")


class Ingest:
    def __init__(self, writer: Writer, budgets: Callable[[], Budgets]) -> None:
        self.writer = writer
        self._budgets = budgets
        self._journal = Journal(writer.store.path)
        writer.budgets = budgets
        self.queue = IngestQueue(self._journal, self._dropped)
        self._globs: tuple[float, tuple[str, ...]] = 0.0, ()  # and until when they hold
        self._flusher = Flusher(writer)
        self._recovery = Recovery(self._journal, self._flusher)
        self._maintenance = Maintenance(writer, budgets)
        self._storing: Pending | None = None
        self._rounds = 0
        self._round_ended = threading.Condition()
        self._stopping = threading.Event()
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

    def settle(self, timeout_s: float) -> bool:
        """Wait until what was acknowledged before this call can be queried. False on a timeout."""
        with self._round_ended:
            earlier = {pending for pending in self._unstored() if pending.first_arrival}
            if earlier or not self._rounds:  # the first round follows the journal's replay
                self.queue.hurry()
            return self._round_ended.wait_for(
                lambda: self._rounds > 0 and earlier.isdisjoint(self._unstored()), timeout_s
            )

    def _unstored(self) -> set[Pending]:
        # In this order, because what waits is marked as being stored before it leaves the queue.
        return {pending for pending in (self.queue.waiting, self._storing) if pending}

    def health(self) -> dict[str, Any]:
        unstored = self._unstored()
        arrivals = [pending.first_arrival for pending in unstored if pending.first_arrival]
        problem = self.queue.problem
        return {
            "status": "unavailable" if problem else "ok",
            "problem": problem,
            "waiting_spans": sum(pending.spans for pending in unstored),
            "lag_s": round(time.monotonic() - min(arrivals), 3) if arrivals else 0.0,
        } | self._maintenance.figures()

    def recover(self) -> None:
        """Store what an earlier collector acknowledged and left in the journal."""
        self._recovery.replay()
        self._recovery.retry_suspects()

    def _run(self) -> None:
        self._persist(lambda: self.writer.use_rules(self._budgets().rules))
        self._persist(self._recovery.replay)
        steady_at = time.monotonic() + _STEADY_AFTER_S
        due, is_last = time.monotonic(), False
        while not is_last:
            is_last = self._stopping.is_set()
            self._storing = self.queue.waiting
            self._storing = pending = self.queue.take(0 if is_last else due - time.monotonic())
            due = time.monotonic() + _FLUSH_EVERY_S
            self._persist(lambda: self._flusher.flush(pending))  # noqa: B023 (called at once)
            if is_last or time.monotonic() >= steady_at:
                self._persist(self._recovery.retry_suspects)
                steady_at = math.inf
            self._maintenance.read_counts()
            with self._round_ended:
                self._storing, self._rounds = None, self._rounds + 1
                self._round_ended.notify_all()
            if not is_last:
                self._maintenance.run(due)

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

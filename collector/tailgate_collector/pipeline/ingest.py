"""The live pipeline: one thread moves what the inbox holds into the store."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tailgate_budgets import Budgets
from tailgate_collector.maintenance.upkeep import Upkeep
from tailgate_collector.pipeline.inbox import Inbox, Load
from tailgate_collector.pipeline.journal import Journal
from tailgate_collector.pipeline.landing import FAULTS, Lander, first_line
from tailgate_collector.pipeline.recovery import Recovery, try_suspects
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
        writer.dropped = lambda: budgets().drop_attributes
        self.inbox = Inbox(self._journal, self._dropped)
        self._globs: tuple[float, tuple[str, ...]] = 0.0, ()  # and until when they hold
        self._lander = Lander(writer)
        self._upkeep = Upkeep(writer, budgets)
        self._storing: Load | None = None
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
        self.inbox.closed_because = "the collector is shutting down"
        self._stopping.set()
        self.inbox.hurry()
        self._thread.join()
        self._journal.close()

    def settle(self, timeout_s: float) -> bool:
        """Wait until what was acknowledged before this call can be queried. False on a timeout."""
        with self._round_ended:
            earlier = [load for load in self._unstored() if load.first_arrival]
            if earlier or not self._rounds:  # the first round follows the journal's replay
                self.inbox.hurry()

            def is_stored() -> bool:
                is_waiting = any(load is other for other in self._unstored() for load in earlier)
                return self._rounds > 0 and not is_waiting

            return self._round_ended.wait_for(is_stored, timeout_s)

    def _unstored(self) -> list[Load]:
        # In this order, because a load is marked as being stored before it leaves the inbox.
        return [load for load in (self.inbox.waiting, self._storing) if load]

    def health(self) -> dict[str, Any]:
        loads = [load for load in (self._storing, self.inbox.waiting) if load]
        loads = loads[:1] if loads[0] is loads[-1] else loads
        arrivals = [load.first_arrival for load in loads if load.first_arrival]
        problem = self.inbox.problem
        return {
            "status": "unavailable" if problem else "ok",
            "problem": problem,
            "waiting_spans": sum(load.spans for load in loads),
            "lag_s": round(time.monotonic() - min(arrivals), 3) if arrivals else 0.0,
        } | self._upkeep.figures()

    def recover(self) -> None:
        """Store what an earlier collector acknowledged and left in the journal."""
        self._replay()
        self._try_suspects()

    def _replay(self) -> None:
        Recovery(self._journal.left_over, self._lander).run()

    def _try_suspects(self) -> None:
        try_suspects(self._journal.folder, self._lander)

    def _run(self) -> None:
        self._persist(lambda: self.writer.use_rules(self._budgets().rules))
        self._persist(self._replay)
        steady_at = time.monotonic() + _STEADY_AFTER_S
        due, is_last = time.monotonic(), False
        while not is_last:
            is_last = self._stopping.is_set()
            self._storing = self.inbox.waiting
            self._storing = load = self.inbox.take(0 if is_last else due - time.monotonic())
            due = time.monotonic() + _FLUSH_EVERY_S
            self._persist(lambda: self._lander.land(load))  # noqa: B023 (called at once)
            if is_last or time.monotonic() >= steady_at:
                self._persist(self._try_suspects)
                steady_at = math.inf
            self._upkeep.read_counts()
            with self._round_ended:
                self._storing, self._rounds = None, self._rounds + 1
                self._round_ended.notify_all()
            if not is_last:
                self._upkeep.run(due)

    def _persist(self, work: Callable[[], None]) -> None:
        """Retry while the store cannot be written, and turn senders away meanwhile."""
        while True:
            try:
                work()
            except FAULTS as error:
                problem = f"the store cannot be written: {first_line(error)}"
                if not self.inbox.closed_because:
                    log.error("%s; senders are asked to retry", problem)
                    self.inbox.closed_because = problem
                with suppress(*FAULTS):
                    self.writer.mend()
                if self._stopping.wait(_RETRY_EVERY_S):
                    return  # the journal keeps it for the next start
                self._upkeep.retain()  # which may make room
            else:
                if self.inbox.closed_because and not self._stopping.is_set():
                    log.warning("The store can be written again")
                    self.inbox.closed_because = None
                return

"""Decodes and attributes the next batches on other cores, while the last is being stored."""

import os
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from tailgate_collector.pipeline import deliveries
from tailgate_collector.pipeline.flush import FAULTS
from tailgate_collector.pipeline.queue import IngestQueue, Pending
from tailgate_collector.pipeline.writer import Prepared, Writer

_FLUSH_EVERY_S, _FLUSH_BUSY_EVERY_S = 0.5, 2
_FEWEST_WHEN_BUSY = 500  # spans in a batch
# One thread stores, and it cannot keep up with more.
_THREADS = min(max((os.cpu_count() or 1) - 1, 1), 3)
_FEWEST_TO_ATTRIBUTE = 5000  # spans; fewer are not worth attributing some of them twice


@dataclass
class Batch:
    pending: Pending
    is_last: bool
    prepared: Prepared | None = None  # None if that failed, which storing it will find the cause of
    is_ready: threading.Event = field(default_factory=threading.Event)


class Preparer:
    """Batches come out in the order in which they were acknowledged."""

    def __init__(self, queue: IngestQueue, writer: Writer, stopping: threading.Event) -> None:
        self._queue, self._writer, self._stopping = queue, writer, stopping
        self._batches: deque[Batch] = deque()
        self._taken = threading.Semaphore(0)
        self._room = threading.Semaphore(_THREADS + 1)
        self._turn = threading.Lock()
        self._due, self._has_ended = 0.0, False

    def start(self) -> None:
        for _ in range(_THREADS):
            threading.Thread(target=self._run, name="tailgate-prepare", daemon=True).start()

    def unstored(self) -> set[Pending]:
        # In this order, because what waits is among the batches before it leaves the queue.
        return {self._queue.waiting, *(batch.pending for batch in self._batches.copy())}

    def has_backlog(self) -> bool:
        return any(batch.is_ready.is_set() for batch in self._batches.copy())

    def next(self) -> Batch:
        """It counts as unstored until `finish`."""
        self._taken.acquire()
        self._batches[0].is_ready.wait()
        return self._batches[0]

    def finish(self) -> None:
        self._batches.popleft()
        self._room.release()

    def _run(self) -> None:
        while self._prepare_next():
            pass

    def _prepare_next(self) -> bool:
        with self._turn:
            if self._has_ended:
                return False
            self._room.acquire()
            self._has_ended = self._stopping.is_set()
            self._batches.append(batch := Batch(self._queue.waiting, self._has_ended))
            self._queue.take(0 if batch.is_last else self._due - time.monotonic())
            self._due = time.monotonic() + _pause_after(batch.pending)
            self._taken.release()
        with suppress(*FAULTS):
            if batch.pending.deliveries:
                tables = deliveries.tables_of(batch.pending.deliveries)
                is_large = batch.pending.spans >= _FEWEST_TO_ATTRIBUTE or batch.pending.is_full
                batch.prepared = self._writer.prepare(tables, attributes=is_large)
        batch.is_ready.set()
        return True


def _pause_after(pending: Pending) -> float:
    """A batch has a fixed cost, so under load more are let gather. A query does not wait for it."""
    return _FLUSH_BUSY_EVERY_S if pending.spans >= _FEWEST_WHEN_BUSY else _FLUSH_EVERY_S

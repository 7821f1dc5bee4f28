"""Holds acknowledged deliveries, durably and within bounds, until they are stored."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from tailgate_collector.pipeline.deliveries import Delivery, without_dropped
from tailgate_collector.pipeline.journal import Journal

MAX_WAITING_SPANS = 60_000
MAX_WAITING_BYTES = 16 * 2**20
_WAIT_FOR_ROOM_S = 2
_REPORT_FAULT_S = 3


class Unavailable(Exception):
    """The sender should try again shortly."""


class Queue(Protocol):
    senders: int  # that gRPC lets wait on it at once

    def put(self, delivery: Delivery) -> None:
        """Return once the delivery would survive a crash, or raise Unavailable."""

    def count(self, *, refused_export: str | None = None, unsampled: int = 0) -> None:
        """Count what brought no spans. How many a refused export held is not known."""


class Collector(Protocol):
    """What a server needs of the pipeline, whether that ends in a file or in a lake."""

    burst_gap_s: float  # a client that has paused for less need not `settle` again

    @property
    def queue(self) -> Queue: ...

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def settle(self, timeout_s: float) -> bool:
        """Wait until what was acknowledged before this call can be queried. False on a timeout."""

    def settle_to_answer(self, timeout_s: float) -> bool:
        """The same before a query. It may raise an error that says why waiting is of no use."""

    def health(self) -> dict[str, Any]: ...


@dataclass(eq=False)
class Pending:
    """What the next flush will store."""

    deliveries: list[Delivery] = field(default_factory=list)
    segments: list[Path] = field(default_factory=list)
    refused: Counter[str] = field(default_factory=Counter)
    unsampled: int = 0  # requests that senders left out because their callers had
    spans: int = 0
    size: int = 0
    first_arrival: float | None = None  # on the monotonic clock
    position: int = 0  # the journal's, after the last of them

    @property
    def is_full(self) -> bool:
        return self.spans >= MAX_WAITING_SPANS or self.size >= MAX_WAITING_BYTES


class IngestQueue:
    senders = 4

    def __init__(self, journal: Journal, dropped: Callable[[], Sequence[str]] = tuple) -> None:
        self._dropped = dropped
        self._journal_fault = ("", 0.0)  # and until when it is reported
        self.waiting = Pending()
        self.closed_because: str | None = None
        self._journal = journal
        self._changed = threading.Condition()
        self._hurry = False

    @property
    def problem(self) -> str | None:
        fault, until = self._journal_fault
        return self.closed_because or (fault if time.monotonic() < until else None)

    def put(self, delivery: Delivery) -> None:
        delivery = without_dropped(delivery, self._dropped())
        try:
            if wait_for_disk := self._admit(delivery):
                wait_for_disk()
        except OSError as error:
            fault = f"the journal cannot be written: {error.strerror}"
            self._journal_fault = fault, time.monotonic() + _REPORT_FAULT_S
            raise Unavailable(fault) from error

    def _admit(self, delivery: Delivery) -> Callable[[], None] | None:
        with self._changed:
            self._changed.wait_for(
                lambda: self.closed_because or not self.waiting.is_full, _WAIT_FOR_ROOM_S
            )
            if self.closed_because or self.waiting.is_full:
                raise Unavailable(self.closed_because or "the collector is overloaded")
            pending, wait_for_disk = self.waiting, None
            if delivery.accepted:
                wait_for_disk = self._journal.append(
                    delivery.encoding, delivery.record, delivery.accepted
                )
                pending.position = self._journal.position
                pending.deliveries.append(delivery)
                pending.spans += delivery.accepted
                pending.size += len(delivery.record)
            pending.refused += delivery.refused
            pending.first_arrival = pending.first_arrival or time.monotonic()
            if pending.is_full:
                self._changed.notify_all()
            return wait_for_disk

    def count(self, *, refused_export: str | None = None, unsampled: int = 0) -> None:
        with self._changed:
            if refused_export:
                self.waiting.refused[f"exports {refused_export}"] += 1
            self.waiting.unsampled += unsampled
            self.waiting.first_arrival = self.waiting.first_arrival or time.monotonic()

    def take(self, wait_s: float) -> Pending:
        """Everything that waits after `wait_s`, or sooner when full or hurried."""
        with self._changed:
            self._changed.wait_for(lambda: self._hurry or self.waiting.is_full, wait_s)
            pending, self.waiting, self._hurry = self.waiting, Pending(), False
            pending.segments = self._journal.seal()
            self._changed.notify_all()
            return pending

    def hurry(self) -> None:
        with self._changed:
            self._hurry = True
            self._changed.notify_all()

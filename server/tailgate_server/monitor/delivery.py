"""A thread for one destination, which delivers its messages in order."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from tailgate_analysis.alerting import FAULTS, Message
from tailgate_budgets.model import Destination
from tailgate_server.monitor.records import QueuedMessage
from tailgate_server.monitor.sending import NotDelivered, credentials, send

RESEND_EVERY_S = 60.0

_LONGEST_BACKOFF_S = 300
_GIVE_UP_AFTER = timedelta(hours=24)

log = logging.getLogger("tailgate")


class DeliveryWorker:
    def __init__(
        self, destination: Destination, remove: Callable[[int], None], may_send: Callable[[], bool]
    ) -> None:
        self.destination = destination
        self.waiting: deque[QueuedMessage] = deque()
        self.counts = Counter(delivered=0, failed=0, dropped=0)
        self.problem: str | None = None
        self._remove, self._may_send = remove, may_send
        self._firing: Sequence[Message] = ()
        self._resend_at = 0.0
        self._backoff_s = 1
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tailgate-alerts", daemon=True)
        self._thread.start()

    def enqueue(self, messages: Sequence[QueuedMessage], firing: Sequence[Message] = ()) -> None:
        """`firing` is sent over and over, for a destination at which alerts lapse."""
        with self._changed:
            self.waiting += messages
            self._firing = firing
            self._changed.notify()

    def stop(self) -> None:
        self._stopping.set()
        self.enqueue([])

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def _run(self) -> None:
        try:
            credentials(self.destination)
        except NotDelivered as error:  # said now, and not in the middle of an incident
            self._report(str(error))
        while not self._stopping.is_set():
            try:
                self._deliver_next()
            except FAULTS as error:
                self.counts["failed"] += 1
                is_known = isinstance(error, NotDelivered)
                self._report(str(error) if is_known else f"a {type(error).__name__} was raised")
                self._stopping.wait(max(self._backoff_s, getattr(error, "pause_s", 0)))
                self._backoff_s = min(2 * self._backoff_s, _LONGEST_BACKOFF_S)

    def _deliver_next(self) -> None:
        with self._changed:
            queued, firing = next(iter(self.waiting), None), self._firing
            due_in_s = self._resend_at - time.monotonic() if firing else RESEND_EVERY_S
            if queued is None and due_in_s > 0:
                if not self._stopping.is_set():
                    self._changed.wait(due_in_s)
                return
        if not self._may_send():  # whoever may has the same messages
            self._stopping.set()
        elif queued:
            self._deliver(queued)
        else:
            for message in firing:
                self._send(message)
            self._resend_at = time.monotonic() + RESEND_EVERY_S

    def _deliver(self, queued: QueuedMessage) -> None:
        outcome = "dropped"
        try:
            if datetime.now(UTC) - queued.message.time > _GIVE_UP_AFTER:
                raise NotDelivered("a message waited for a day", is_final=True)
            self._send(queued.message)
            outcome = "delivered"
        except NotDelivered as error:
            if not error.is_final:
                raise
            self._report(f"{error} (the message is dropped)")
        self._resend_at = self._resend_at or time.monotonic() + RESEND_EVERY_S
        self.waiting.popleft()
        self._remove(queued.number)
        self.counts[outcome] += 1

    def _send(self, message: Message) -> None:
        send(self.destination, message)
        self.problem, self._backoff_s = None, 1

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("Alerts cannot go to %s: %s", self.destination.name, problem)
        self.problem = problem

"""A bounded buffer of finished spans, and the thread that delivers them.

Spans end inside finalizers and flushes run inside signal handlers, so the application's side
takes no lock that it might already hold.
"""

import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from tailgate import attributes as names
from tailgate._core.span import Span
from tailgate._core.state import state
from tailgate._export.config import Batching, Destination
from tailgate._export.connecting import connect
from tailgate._export.encode import encode_span
from tailgate._export.transport import Batch, SendError, Transport
from tailgate._export.unfinished import overdue_requests, unfinished_batch
from tailgate._settings.log import logger, warn_once

_MAX_BATCH_BYTES = 2 << 20  # half of what a gRPC server takes by default
_FIRST_RETRY_S, _LONGEST_RETRY_S, _LONGEST_ASKED_WAIT_S = 0.1, 2.0, 30.0
_PATIENCE_S, _LONGEST_CLOSE_S = 5.0, 30.0  # at exit: for each answer, and in all


class _Flush:
    def __init__(self, timeout_s: float) -> None:
        self.deadline = time.monotonic() + timeout_s
        self.answer: queue.SimpleQueue[bool] = queue.SimpleQueue()


class Exporter:
    def __init__(
        self,
        destination: Destination,
        batching: Batching,
        resource: Callable[[], Mapping[str, Any]],
        on_start: Callable[[], None],
    ) -> None:
        self.destination = destination
        self._batching = batching
        self.resource = resource
        self._on_start = on_start
        self.healthy = True
        self._instance = os.urandom(16).hex()
        self._buffer: deque[Span] = deque()
        self._batch = Batch()
        self._overflowed = 0  # counted by the application's threads
        self._refused = 0  # counted by ours
        self._dropped_at_last_flush = 0
        self._unsampled_sent = state.unsampled
        self._answered_at = self._failed_at = 0.0
        self._signals: queue.SimpleQueue[_Flush | None] = queue.SimpleQueue()
        self._flushes: list[_Flush] = []
        self._started = threading.Lock()
        self._attention_at = 0  # the length of buffer at which `emit` has more to do
        self._transport: Transport | None = None
        self._exiting = self._closed = self._is_parents = False

    def after_fork(self) -> "Exporter":
        """A new exporter for the child, since the buffer and the connection are the parent's."""
        # A thread ends at a fork, but gevent's greenlet would go on.
        self._closed = self._is_parents = True
        return Exporter(self.destination, self._batching, self.resource, self._on_start)

    @property
    def dropped(self) -> int:
        return self._overflowed + self._refused

    def emit(self, span: Span) -> None:
        buffer = self._buffer
        if len(buffer) < self._attention_at:
            buffer.append(span)
        elif len(buffer) >= self._batching.capacity:
            self._overflowed += 1
        else:
            buffer.append(span)
            if not self.start():
                self._attention_at = self._batching.capacity
                self._signals.put(None)

    def flush(self, timeout_s: float) -> bool:
        """Whether every span since the last flush has been delivered."""
        if not self._started.locked():
            return True
        if (delivered := self._wait_for_flush(timeout_s)) is None:
            delivered = self.healthy = False
        before, self._dropped_at_last_flush = self._dropped_at_last_flush, self.dropped
        return delivered and before == self._dropped_at_last_flush

    def _wait_for_flush(self, timeout_s: float) -> bool | None:
        """None if the time ran out."""
        request = _Flush(timeout_s)
        self._signals.put(request)
        try:
            return request.answer.get(timeout=min(max(timeout_s, 0), threading.TIMEOUT_MAX))
        except queue.Empty:
            return None

    def close(self, *, exiting: bool = False) -> None:
        """Deliver what is left, for as long as the collector keeps answering."""
        if self._closed:
            return
        self._exiting = exiting
        began = time.monotonic()
        while self._started.locked():
            patience = max(began, self._answered_at) + _PATIENCE_S
            left_s = min(patience, began + _LONGEST_CLOSE_S) - time.monotonic()
            if left_s <= 0 or self._wait_for_flush(left_s) is not None:
                break
        self._closed = True
        self._signals.put(None)
        if lost := self.dropped + len(self._batch.spans) + len(self._buffer):
            address = self.destination.address
            logger.warning("tailgate: %d spans were not delivered to %s", lost, address)

    def start(self) -> bool:
        """Start the thread unless it runs already, and say whether this call did."""
        if self._started.locked() or not self._started.acquire(blocking=False):
            return False
        self._attention_at = self._batching.batch_size
        # Made only now: if gevent has patched threads since, a native queue would block them all.
        self._signals = queue.SimpleQueue()
        try:
            self._on_start()
            threading.Thread(target=self._run, name="tailgate-export", daemon=True).start()
        except RuntimeError as error:
            warn_once(f"cannot start the export thread: {error}")
        return True

    def _run(self) -> None:
        retry_s = _FIRST_RETRY_S
        while not self._closed:
            self._wait(self._batching.delay_s, until_woken=True)
            self._attention_at = self._batching.batch_size
            while not self._closed and (failure := self._drain()):
                self.healthy = False
                self._answer_flushes(False, everyone=failure.absent)
                asked_s = min(failure.wait_s, _LONGEST_ASKED_WAIT_S)
                self._wait(max(retry_s, asked_s), until_woken=False, firm=bool(asked_s))
                retry_s = min(retry_s * 2, _LONGEST_RETRY_S)
            retry_s = _FIRST_RETRY_S
            if not self._closed:
                self._report_unrecorded()
            self._answer_flushes(not self._closed, everyone=True)
        if self._is_parents:
            threading.Event().wait()  # `threading` has forgotten it, and would raise at its end
        if self._transport:
            self._transport.close()

    def _wait(self, seconds: float, until_woken: bool, firm: bool = False) -> None:
        """Sleep, and take up requests to flush, which cut the sleep short unless it is firm."""
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while not self._closed:
                signal = self._signals.get(timeout=max(0, deadline - time.monotonic()))
                if signal:
                    self._flushes.append(signal)
                if until_woken or (signal and not firm):
                    deadline = 0

    def _answer_flushes(self, delivered: bool, everyone: bool) -> None:
        waiting, self._flushes = self._flushes, []
        for request in waiting:
            if everyone or request.deadline <= time.monotonic():
                request.answer.put(delivered)
            else:
                self._flushes.append(request)

    def _drain(self) -> SendError | None:
        """Send what is buffered now. A batch that is worth another try is kept."""
        due = len(self._batch.spans) + len(self._buffer)
        while due > 0 and not self._closed:
            if not self._batch.spans:
                self._fill_batch()
            if not self._batch.spans:
                break
            try:
                refused = self._send(self._batch)
                self._refused += min(refused, len(self._batch.spans))
            except SendError as failure:
                self._warn(failure)
                if failure.retry:
                    return failure
                self._refused += len(self._batch.spans)
            due -= len(self._batch.spans)
            self._batch = Batch()
        return None

    def _warn(self, failure: SendError) -> None:
        warn_once(f"cannot export to {self.destination.address} ({failure}); {failure.advice}")

    def _report_unrecorded(self) -> None:
        """Tell the collector of unsampled and unfinished requests. A failure loses only that."""
        if self._transport and self._transport.reaches_tailgate is False:
            return  # another back end would show each copy of a span
        overdue = overdue_requests(exiting=self._exiting)
        if not overdue and state.unsampled == self._unsampled_sent:
            return
        if not self.healthy and time.monotonic() < self._failed_at + _LONGEST_RETRY_S:
            return
        try:
            if not (self._transport and self._transport.reaches_tailgate):
                self._send(Batch())  # the reply says who is there
            if self._transport and self._transport.reaches_tailgate:
                self._send(unfinished_batch(overdue))
        except Exception:
            self.healthy, self._failed_at = False, time.monotonic()

    def _fill_batch(self) -> None:
        buffer, keep, size, scope = self._buffer, self._batch.spans.append, 0, None
        for _ in range(min(len(buffer), self._batching.batch_size)):
            span = buffer.popleft()
            try:
                encoded = encode_span(span)
            except Exception as error:
                warn_once(f"dropping a span that cannot be encoded: {error!r}")
                self._refused += 1
                continue
            if span.spec.scope is not scope:
                scope = span.spec.scope
                add = self._batch.encoded.setdefault(scope, []).append
            add(encoded)
            keep(span)
            size += len(encoded)
            if size > _MAX_BATCH_BYTES:
                break

    def _send(self, batch: Batch) -> int:
        """Return how many spans were refused."""
        batch.unsampled = state.unsampled - self._unsampled_sent
        try:
            resource = {names.INSTANCE: self._instance, **self.resource()}
            if self.dropped:
                resource[names.DROPPED_SPANS] = self.dropped
            self._transport = self._transport or connect(self.destination)
            refused = self._transport.send(resource, batch)
        except SendError as failure:
            if failure.wait_s:  # it is there, but busy
                self._answered_at = time.monotonic() + min(failure.wait_s, _LONGEST_ASKED_WAIT_S)
            raise
        except Exception as error:  # its text may quote a header, so only the type is logged
            self._transport = None
            reason = f"{type(error).__name__} from the headers or certificates"
            raise SendError(reason, retry=False) from None
        self.healthy, self._answered_at = True, time.monotonic()
        self._unsampled_sent += batch.unsampled
        return refused

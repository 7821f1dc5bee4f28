"""A receiver's queue. It keeps nothing: senders wait for the put that holds their spans."""

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tailgate_cluster.lake import LakeError, Objects, journal
from tailgate_collector.pipeline.deliveries import Delivery, without_dropped
from tailgate_collector.pipeline.queue import MAX_WAITING_BYTES, Unavailable

_PUT_EVERY_S = 0.1  # so that small exports share one, as each put costs money
_ENOUGH_BYTES = 2 * 2**20
_COUNT_EVERY_S = 1.0
_RETRY_EVERY_S = 0.5
_WAIT_FOR_PUT_S = 4  # stock exporters give up after 10, and then there is time to try another
_SLOW = "the object store is slow"

log = logging.getLogger("tailgate")


@dataclass
class _Put:
    records: list[journal.Record] = field(default_factory=list)
    spans: int = 0
    size: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    fault: str | None = None
    has_ended: threading.Event = field(default_factory=threading.Event)


class PutQueue:
    senders = 16  # that gRPC lets wait at once

    def __init__(self, objects: Objects, dropped: Callable[[], Sequence[str]] = tuple) -> None:
        self._objects, self._dropped = objects, dropped
        self._next = _Put()
        self._began: float | None = None  # the put under way
        self._fault: str | None = None
        self._is_closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="tailgate-put", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        if self._is_closed:
            return "the collector is shutting down"
        is_stuck = (began := self._began) and time.monotonic() > began + _WAIT_FOR_PUT_S
        return self._fault or (_SLOW if is_stuck else None)

    def put(self, delivery: Delivery) -> None:
        """Return once the object store has the delivery, or raise Unavailable."""
        delivery = without_dropped(delivery, self._dropped())
        with self._changed:
            if problem := self.problem or (self._next.size >= MAX_WAITING_BYTES and _SLOW):
                raise Unavailable(problem)
            put = self._next
            put.counts.update({f"refused: {why}": n for why, n in delivery.refused.items()})
            if not delivery.accepted:
                return
            put.records.append((delivery.encoding, delivery.record))
            put.spans += delivery.accepted
            put.size += len(delivery.record)
            self._changed.notify()
        if not put.has_ended.wait(_WAIT_FOR_PUT_S) or put.fault:
            raise Unavailable(put.fault or _SLOW)

    def count(self, *, refused_export: str | None = None, unsampled: int = 0) -> None:
        with self._changed:
            if refused_export:
                self._next.counts[f"refused: exports {refused_export}"] += 1
            if unsampled:
                self._next.counts["unsampled"] += unsampled

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join(_WAIT_FOR_PUT_S)

    def _run(self) -> None:
        due, is_last = 0.0, False
        while not is_last:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._next.records or self._is_closed,
                    _RETRY_EVERY_S if self._fault else _COUNT_EVERY_S,
                )
                self._changed.wait_for(
                    lambda: self._next.size >= _ENOUGH_BYTES or self._is_closed,
                    due - time.monotonic(),
                )
                put, self._next, is_last = self._next, _Put(), self._is_closed
            if put.records or put.counts or self._fault:  # an empty one finds that it is back
                due = time.monotonic() + _PUT_EVERY_S
                self._send(put)

    def _send(self, put: _Put) -> None:
        self._began = time.monotonic()
        counts = [(journal.COUNTS, json.dumps(put.counts).encode())] if put.counts else []
        try:
            journal.put(self._objects, journal.Content.LIVE, [*put.records, *counts], put.spans)
        except (LakeError, MemoryError) as error:
            # The log has the cause. A sender need not learn the bucket's name.
            put.fault = "the object store cannot be written"
            if not self._fault:
                log.error("%s; senders are asked to retry", error)
        if self._fault and not put.fault:
            log.warning("The object store can be written again")
        self._fault, self._began = put.fault, None
        put.records.clear()
        put.has_ended.set()

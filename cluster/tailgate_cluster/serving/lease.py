"""Lets one dashboard at a time send alerts. Whoever commits to the table `alerts` holds the lease.

No two clocks are compared: the others wait until they have seen no commit for long enough.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

import polars as pl

from tailgate_cluster.lake import LakeError, Objects
from tailgate_cluster.lake.alerts import AlertsTable, Shared
from tailgate_cluster.lake.versioned import Version

RENEW_EVERY_S, HOLDS_FOR_S, TAKEN_AFTER_S = 4.0, 12.0, 20.0

_POLL_S = 1.0
_MOST_FINDINGS = 5000

log = logging.getLogger("tailgate")


class Lease:
    def __init__(self, objects: Objects) -> None:
        self._table, self._name = AlertsTable(objects), uuid4().hex
        self._terms = 0
        self._renewed_at = -math.inf
        self._seen: tuple[int, float] = -1, 0.0  # a version, and since when
        self._lock = threading.RLock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tailgate-lease", daemon=True)

    def start(self) -> None:
        self._look()
        self._thread.start()

    @property
    def term(self) -> int | None:
        """None unless it is held. It changes if another may have held it meanwhile."""
        return self._terms if time.monotonic() < self._renewed_at + HOLDS_FOR_S else None

    def _latest(self) -> Version:
        latest = self._table.latest(create=True)
        assert latest
        return latest

    def read(self) -> Shared:
        return Shared.of(self._latest())

    def change(self, edit: Callable[[Shared], None], findings: pl.DataFrame | None = None) -> None:
        with self._lock:
            shared = Shared.of(latest := self._latest())
            is_ours = shared.sender == self._name
            edit(shared)
            if not (is_ours and self._commit(latest, shared, findings)):
                self._renewed_at = -math.inf
                raise LakeError("another dashboard has taken over the alerts")

    def _commit(self, was: Version, shared: Shared, findings: pl.DataFrame | None = None) -> bool:
        began, rows = time.monotonic(), was.rows
        if findings is not None:
            ends = pl.col("earliest").min(), pl.col("latest").max()
            both = pl.concat([rows, findings.select(rows.columns).cast(rows.schema)])
            rows = both.group_by("id").agg(pl.col("action", "step").first(), *ends)
            rows = rows.sort("latest", "id").tail(_MOST_FINDINGS)
        try:
            is_committed = bool(self._table.replace(was, rows, shared.encode()))
        except LakeError:
            self._renewed_at = -math.inf  # it may have been committed, so all is read again
            raise
        if is_committed:
            self._terms += self.term is None
            self._renewed_at = began
        return is_committed

    def _run(self) -> None:
        while not self._closing.wait(_POLL_S):
            with suppress(LakeError):  # the follower says so
                self._look()

    def _look(self) -> None:
        with self._lock:
            if time.monotonic() < self._renewed_at + RENEW_EVERY_S:
                return
            shared = Shared.of(latest := self._latest())
            if latest.number != self._seen[0]:
                self._seen = latest.number, time.monotonic()
            is_abandoned = time.monotonic() > self._seen[1] + TAKEN_AFTER_S
            if shared.sender in (None, self._name) or is_abandoned:
                was_anothers, shared.sender = shared.sender != self._name, self._name
                if was_anothers:
                    self._renewed_at = -math.inf
                if self._commit(latest, shared) and was_anothers and latest.number:
                    log.info("This dashboard now sends the alerts")

    def close(self) -> None:
        self._closing.set()
        with self._lock, suppress(LakeError):
            if self.term is not None:
                self.change(lambda shared: setattr(shared, "sender", None))
            self._renewed_at = -math.inf

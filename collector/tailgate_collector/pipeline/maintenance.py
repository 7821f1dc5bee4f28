"""What the ingest thread does between flushes: rebuilding, rollups, retention and health counts."""

import logging
import math
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tailgate_budgets import Budgets
from tailgate_collector.pipeline.flush import FAULTS, first_line
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.files import reserve
from tailgate_sql.store import Pruner, block_cache, rollups

_RETENTION_EVERY_S = 10
_ORPHANS_EVERY_S = 10
_ROLL_UP_EVERY_S = 1
_FEWEST_TO_ROLL_UP = 5000  # requests
_BUSY_FOR_S = 5
_RETRY_AFTER_S = 5
_FREE_MEMORY_EVERY_S = 0.5
_PAUSE_PER_SCAN = 100  # times what the scan took

log = logging.getLogger("tailgate")


class Maintenance:
    """A failure here is logged and tried again; it never turns senders away."""

    def __init__(self, writer: Writer, budgets: Callable[[], Budgets]) -> None:
        self._writer, self._store, self._budgets = writer, writer.store, budgets
        self._pruner = Pruner(writer.store)
        self._figures: dict[str, Any] = dict.fromkeys(("incomplete", "dropped_by_senders"))
        self._rebuilt: float | None = None
        self._counted = self._scanned = -1  # versions of the store
        self._busy_until = -math.inf
        self._not_before: dict[str, float] = {}
        self._failing: set[str] = set()
        self.read_counts()

    def figures(self) -> dict[str, Any]:
        """Runs no query and takes no lock."""
        path, used, free = self._store.path, 0, None
        for file in (path, path.with_name(path.name + ".wal")):
            with suppress(OSError):
                used += file.stat().st_size
                free = shutil.disk_usage(file).free
        disk = {"disk_used_bytes": used, "disk_free_bytes": free}
        return self._figures | disk | {"rebuilt": self._rebuilt}

    def read_counts(self) -> None:
        if self._counted != (version := self._store.version):
            with suppress(*FAULTS), self._writer.lock:
                self._figures, self._counted = self._figures | self._store.counts(), version

    def run(self, is_needed: Callable[[], bool]) -> None:
        """Do a little of each task that is due, and more until the thread `is_needed` to store."""
        if is_needed():
            self._busy_until = time.monotonic() + _BUSY_FOR_S
        self._when_due("Rebuilding", lambda: self._rebuild(is_needed))
        self._when_due("Finding requests without a root", lambda: self._stop_waiting(is_needed))
        self._when_due("Rolling up", lambda: self._roll_up(is_needed))
        self.retain()
        self._when_due("Counting incomplete traces", self._count_missing)
        self._when_due("Freeing memory", self._free_memory)

    def retain(self) -> None:
        self._when_due("Retention", self._retain)

    def _when_due(self, name: str, task: Callable[[], float]) -> None:
        """`task` returns the seconds until it is due again."""
        if time.monotonic() < self._not_before.get(name, -math.inf):
            return
        try:
            pause_s = task()
            self._failing.discard(name)
        except FAULTS as error:
            if name not in self._failing:
                log.warning("%s failed, and will be tried again: %s", name, first_line(error))
            self._failing.add(name)
            pause_s = _RETRY_AFTER_S
            with suppress(*FAULTS):
                self._writer.reopen_if_failed()
        self._not_before[name] = time.monotonic() + pause_s

    def _rebuild(self, is_needed: Callable[[], bool]) -> float:
        self._writer.use_rules(self._budgets().rules)
        self._rebuilt = self._writer.rebuild_some()
        while self._rebuilt is not None and not is_needed():
            self._rebuilt = self._writer.rebuild_some()
        return 0

    def _stop_waiting(self, is_needed: Callable[[], bool]) -> float:
        while self._writer.stop_waiting():
            if is_needed():
                return 0
        return _ORPHANS_EVERY_S

    def _roll_up(self, is_needed: Callable[[], bool]) -> float:
        is_busy = time.monotonic() < self._busy_until
        while self._writer.roll_up(rollups.MOST_REQUESTS if is_busy else _FEWEST_TO_ROLL_UP):
            if is_needed():
                return 0
        return _ROLL_UP_EVERY_S

    def _retain(self) -> float:
        reserve.keep(self._store.path)
        limits = self._budgets().retention
        with self._writer.lock:
            has_more = self._pruner.remove_some(limits)
        return 0 if has_more else min(_RETENTION_EVERY_S, limits.spans_ms / 2000)

    def _free_memory(self) -> float:
        with self._writer.lock:
            block_cache.evict(self._store)
        return _FREE_MEMORY_EVERY_S

    def _count_missing(self) -> float:
        if (version := self._store.version) == self._scanned:
            return 0
        with self._writer.lock:
            began = time.monotonic()
            self._figures = self._figures | self._store.missing_data()
        self._scanned = version
        return _PAUSE_PER_SCAN * (time.monotonic() - began)

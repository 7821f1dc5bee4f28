"""What the ingest thread does between flushes: rebuilding, retention and taking stock."""

import logging
import math
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import orjson

from tailgate_budgets import Budgets
from tailgate_collector.maintenance.retention import Reaper
from tailgate_collector.pipeline.landing import FAULTS, first_line
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.files import reserve
from tailgate_sql.store import block_cache

_RETENTION_EVERY_S = 10
_RETRY_AFTER_S = 5
_SHED_EVERY_S = 2
_REST_PER_SURVEY = 100
_SURVEY = "SELECT (FROM _incomplete) AS incomplete, (FROM _sender_drops) AS dropped_by_senders"

log = logging.getLogger("tailgate")


class Upkeep:
    """A failure here is logged and tried again; it never turns senders away."""

    def __init__(self, writer: Writer, budgets: Callable[[], Budgets]) -> None:
        self._writer, self._store, self._budgets = writer, writer.store, budgets
        self._reaper = Reaper(writer)
        self._figures: dict[str, Any] = dict.fromkeys(("incomplete", "dropped_by_senders"))
        self._rebuilt: float | None = None
        self._counted = self._surveyed = -1  # versions of the store
        self._not_before: dict[str, float] = {}
        self._problems: dict[str, str] = {}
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
                counts = self._store.execute("FROM _counts").row(0, named=True)
                counts["refused_because"] = orjson.loads(counts["refused_because"])
                self._figures, self._counted = self._figures | counts, version

    def run(self, due: float) -> None:
        """Work until `due`, on the monotonic clock, or a little longer."""
        self._when_rested("Rebuilding", lambda: self._rebuild(due))
        self.retain()
        self._when_rested("Counting incomplete traces", self._survey)
        self._when_rested("Freeing memory", self._shed)

    def retain(self) -> None:
        self._when_rested("Retention", self._retain)

    def _when_rested(self, name: str, chore: Callable[[], float]) -> None:
        if time.monotonic() < self._not_before.get(name, -math.inf):
            return
        try:
            rest_s = chore()
            self._problems.pop(name, None)
        except FAULTS as error:
            if name not in self._problems:
                log.warning("%s failed, and will be tried again: %s", name, first_line(error))
            self._problems[name], rest_s = first_line(error), _RETRY_AFTER_S
            with suppress(*FAULTS):
                self._writer.mend()
        self._not_before[name] = time.monotonic() + rest_s

    def _rebuild(self, due: float) -> float:
        self._writer.use_rules(self._budgets().rules)
        self._rebuilt = self._writer.rebuild_some()
        while self._rebuilt is not None and time.monotonic() < due:
            self._rebuilt = self._writer.rebuild_some()
        return 0

    def _retain(self) -> float:
        reserve.keep(self._store.path)
        limits = self._budgets().retention
        has_more = self._reaper.remove_some(limits)
        return 0 if has_more else min(_RETENTION_EVERY_S, limits.spans_ms / 2000)

    def _shed(self) -> float:
        with self._writer.lock:
            block_cache.shed(self._store)
        return _SHED_EVERY_S

    def _survey(self) -> float:
        began, version = time.monotonic(), self._store.version
        if version != self._surveyed:
            with self._writer.lock:
                began = time.monotonic()
                self._figures = self._figures | self._store.execute(_SURVEY).row(0, named=True)
            self._surveyed = version
        return _REST_PER_SURVEY * (time.monotonic() - began)

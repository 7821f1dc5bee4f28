"""Keeps what was computed for a selection, for every browser tab, until the store moves on."""

import threading
import time
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar, cast

from tailgate_analysis import Traffic, catalog
from tailgate_analysis.change.findings import regressions
from tailgate_analysis.change.model import Finding
from tailgate_analysis.scope import Selection
from tailgate_analysis.traffic import MOST_IN_DETAIL
from tailgate_dashboard.context import Context
from tailgate_dashboard.drawing.colours import Palette

T = TypeVar("T")

_STALE_SECONDS = 4  # how long new spans may go unseen
_LONGEST_SECONDS = 60  # `since=2h` and the age of the data move with the clock alone
_REST_PER_WORK = 100  # so that watching a large store leaves the cores to ingest
_MOST_SNAPSHOTS = 4
_MOST_RESULTS = 256


class Snapshot:
    def __init__(self, context: Context, selection: Selection) -> None:
        self._context = context
        self._version = context.data_version()
        self._results: dict[Hashable, Any] = {}
        self.traffic = Traffic(context.connection.source, selection)
        self._taken = time.monotonic()
        self._longest_work_s = 0.0

    @cached_property
    def palette(self) -> Palette:
        return Palette(catalog.step_names(self.traffic.source).values())

    @property
    def findings(self) -> list[Finding]:
        return self.keep("findings", lambda: regressions(self.traffic))

    def keep(self, key: Hashable, compute: Callable[[], T]) -> T:
        results = self._results
        if key not in results:
            if len(results) >= _MOST_RESULTS:
                results = self._results = {}
            began = time.monotonic()
            results[key] = compute()
            if self.traffic.scope.requests > MOST_IN_DETAIL:
                self._longest_work_s = max(self._longest_work_s, time.monotonic() - began)
        return cast(T, results[key])

    def is_outdated(self) -> bool:
        age = time.monotonic() - self._taken
        stale_after = max(_STALE_SECONDS, _REST_PER_WORK * self._longest_work_s)
        return (
            age > _LONGEST_SECONDS
            or (age > stale_after and self._context.data_version() != self._version)
            or self._context.connection.source.budgets() is not self.traffic.declarations
        )


class Snapshots:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._recent: dict[Selection, Snapshot] = {}
        self._lock = threading.Lock()

    def of(self, selection: Selection) -> Snapshot:
        snapshot = self._recent.get(selection)
        if snapshot is None or snapshot.is_outdated():
            snapshot = Snapshot(self._context, selection)
        with self._lock:
            self._recent.pop(selection, None)
            self._recent[selection] = snapshot
            if len(self._recent) > _MOST_SNAPSHOTS:
                del self._recent[next(iter(self._recent))]
        return snapshot

"""Keeps what was computed for a selection, for every browser tab, until the store moves on."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar, cast

from tailgate_analysis.change import Finding, regressions
from tailgate_analysis.selection import MOST_EXACT, Selection, Traffic
from tailgate_analysis.verdicts import ActionStatus, ranked_actions
from tailgate_dashboard import ui
from tailgate_dashboard.context import Context

T = TypeVar("T")

_STALE_SECONDS = 4  # how long new spans may go unseen
_LONGEST_SECONDS = 60  # `since=2h` and the age of the data move with the clock alone
_LARGE_REQUESTS = MOST_EXACT
_REQUESTS_PER_STALE_SECOND = 25_000  # so that watching a large store leaves the cores to ingest
_STALE_PER_WORK = 3  # or one that is slow to work out would be outdated as soon as it is drawn
_STAND_IN_SECONDS = 120  # a large selection's old figures show while new ones are worked out
_MOST_SNAPSHOTS = 4
_MOST_REQUESTS_KEPT = 2_000_000
_MOST_RESULTS = 256

_meanwhile = ThreadPoolExecutor(2, "tailgate-dashboard")


class Snapshot:
    def __init__(self, context: Context, selection: Selection) -> None:
        self._context = context
        self._version = context.data_version()
        self._results: dict[Hashable, Any] = {}
        self._turns: dict[Hashable, threading.RLock] = defaultdict(threading.RLock)
        self.traffic = Traffic(context.connection.source, selection)
        self._taken, self._longest_s = time.monotonic(), 0.0
        self._search: Future[list[Finding]] | None = None
        self.successor: Future[Snapshot] | None = None

    @cached_property
    def palette(self) -> ui.Palette:
        return ui.Palette(self.traffic.source.reader.step_names().values())

    @cached_property
    def size(self) -> int:
        """About how many requests are read for it."""
        scope = self.traffic.scope
        spared = (scope.of(action).requests - MOST_EXACT for action in self.traffic.rolled_up)
        return scope.requests - sum(max(count, 0) for count in spared)

    @property
    def findings(self) -> list[Finding]:
        return self.cached("findings", lambda: regressions(self.traffic))

    @property
    def awaits_findings(self) -> bool:
        """A large selection's take seconds, so its verdicts are drawn first."""
        is_over = "findings" in self._results or (self._search and self._search.done())
        return not is_over and self.traffic.scope.requests > _LARGE_REQUESTS

    @property
    def findings_so_far(self) -> list[Finding]:
        return [] if self.awaits_findings else self.findings

    def begin_search(self) -> None:
        self._search = self._search or _meanwhile.submit(lambda: self.findings)

    def ranking(self) -> list[ActionStatus]:
        """A page that waits for the findings too has them begun alongside."""
        if not self.awaits_findings:
            self.begin_search()
        return self.cached("ranking", lambda: ranked_actions(self.traffic))

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._turns[key]:
            results = self._results
            if key not in results:
                if len(results) >= _MOST_RESULTS:
                    results = self._results = {}
                    self._turns.clear()
                began = time.monotonic()
                results[key] = compute()
                self._longest_s = max(self._longest_s, time.monotonic() - began)
            return cast(T, results[key])

    def is_outdated(self) -> bool:
        age = time.monotonic() - self._taken
        by_size = self.traffic.scope.requests / _REQUESTS_PER_STALE_SECOND
        patience = max(_STALE_SECONDS, by_size, _STALE_PER_WORK * self._longest_s)
        return (
            age > _LONGEST_SECONDS
            or (age > patience and self._context.data_version() != self._version)
            or self._has_old_budgets()
        )

    def may_stand_in(self) -> bool:
        return (
            self.traffic.scope.requests > _LARGE_REQUESTS
            and time.monotonic() - self._taken < _STAND_IN_SECONDS
            and not self._has_old_budgets()
        )

    def _has_old_budgets(self) -> bool:
        return self._context.connection.source.budgets() is not self.traffic.declarations


class Snapshots:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._recent: dict[Selection, Snapshot] = {}
        self._lock = threading.Lock()
        self._renewing = ThreadPoolExecutor(1, "tailgate-renew")

    def of(self, selection: Selection) -> Snapshot:
        snapshot = self._recent.get(selection)
        if snapshot and snapshot.successor and snapshot.successor.done():
            snapshot = None if snapshot.successor.exception() else snapshot.successor.result()
        if snapshot is None or (snapshot.is_outdated() and not snapshot.may_stand_in()):
            snapshot = Snapshot(self._context, selection)
        with self._lock:
            if snapshot.successor is None and snapshot.may_stand_in() and snapshot.is_outdated():
                snapshot.successor = self._renewing.submit(self._prepared, selection)
            self._recent.pop(selection, None)
            self._recent[selection] = snapshot
            while len(self._recent) > 1 and self._holds_too_much():
                del self._recent[next(iter(self._recent))]
        return snapshot

    def _holds_too_much(self) -> bool:
        requests = sum(each.size for each in self._recent.values())
        return len(self._recent) > _MOST_SNAPSHOTS or requests > _MOST_REQUESTS_KEPT

    def _prepared(self, selection: Selection) -> Snapshot:
        snapshot = Snapshot(self._context, selection)
        snapshot.ranking()
        _ = snapshot.findings
        return snapshot

"""A server's parts on a lake. Which of them run depends on its roles."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

import polars as pl

from tailgate_budgets import TailgateError
from tailgate_cluster import health
from tailgate_cluster.jobs import Coordinator
from tailgate_cluster.lake import Catalog, LakeError
from tailgate_cluster.lake.alerts import Shared
from tailgate_cluster.receiving import PutQueue
from tailgate_cluster.serving import Follower
from tailgate_cluster.serving.follower import BURST_GAP_S
from tailgate_cluster.serving.lease import Lease
from tailgate_cluster.workers import Workers, workers_at
from tailgate_collector.pipeline.flush import FAULTS, first_line
from tailgate_server.settings import Role, Settings
from tailgate_sql.store import Store, block_cache
from tailgate_sql.store.alerts import OutboxRow

_FOLLOW_EVERY_S = 1.0
_PAUSE_PER_SCAN = 200  # times what counting incomplete traces took
_STOP_WITHIN_S = 20

log = logging.getLogger("tailgate")


class LakeIngest:
    """What `Ingest` is to one node."""

    burst_gap_s = BURST_GAP_S

    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self._settings, self._stack = settings, stack
        self._catalog = Catalog(str(settings.store))
        self._figures: dict[str, Any] = {"waiting_spans": 0, "lag_s": 0.0, "jobs": {}}
        self._unreadable: str | None = None
        self._stopping = threading.Event()
        roles, budgets = settings.roles, settings.budgets.current
        self._workers = self._connect() if roles != {Role.RECEIVE} else None
        self._catalog.open_to_write()
        self.queue = PutQueue(self._catalog.objects, lambda: budgets().drop_attributes)
        stack.callback(self.queue.close)
        self.follower: Follower | None = None
        if Role.DASHBOARD in roles:
            self.follower = stack.enter_context(closing(Follower(self._catalog, self._workers)))

    def _connect(self) -> Workers:
        settings = self._settings
        if settings.scheduler or not settings.workers or Role.ATTRIBUTE not in settings.roles:
            return self._stack.enter_context(closing(workers_at(settings.scheduler)))
        from tailgate_cluster.workers.processes import local_cluster

        return self._stack.enter_context(local_cluster(settings.workers))

    def start(self) -> None:
        threads = []
        if self._workers and Role.ATTRIBUTE in self._settings.roles:
            budgets = self._settings.budgets.current
            coordinator = Coordinator(Catalog(self._catalog.url), self._workers, budgets)
            coordinator.follows_retention = self._settings.monitor
            threads.append(threading.Thread(target=coordinator.run, args=[self._stopping]))
        if self.follower:
            threads.append(threading.Thread(target=self._follow, args=[self.follower]))
        for thread in threads:
            thread.daemon = True
            thread.start()
        self._threads = threads

    def stop(self) -> None:
        """What is still in the journal is stored by the next to run."""
        self.queue.close()
        self._stopping.set()
        for thread in self._threads:
            thread.join(_STOP_WITHIN_S)

    def settle(self, timeout_s: float) -> bool:
        with suppress(TailgateError):
            return self.settle_to_answer(timeout_s)
        return False

    def settle_to_answer(self, timeout_s: float) -> bool:
        assert self.follower
        return self.follower.settle(timeout_s)

    def health(self) -> dict[str, Any]:
        figures = dict(self._figures)
        behind = self._unreadable or figures.pop("storing", None)
        status = "unavailable" if self.queue.problem else "behind" if behind else "ok"
        return figures | {"status": status, "problem": self.queue.problem or behind}

    def _follow(self, follower: Follower) -> None:
        store, counted, scanned, scan_at = follower.store, -1, -1, 0.0
        self._figures |= dict.fromkeys(("disk_used_bytes", "disk_free_bytes", "rebuilt"))
        while True:
            try:
                follower.catch_up()
                snapshot = self._catalog.latest()
                figures = health.of_journal(self._catalog.objects, snapshot.state.consumed)
                if counted != store.version:
                    done, total = snapshot.rebuilt
                    with follower.lock:
                        counted, figures = store.version, figures | store.counts()
                        block_cache.evict(store)
                    figures["rebuilt"] = done / total if done < total else None
                    figures["disk_used_bytes"] = snapshot.bytes
                if scanned != counted and (began := time.monotonic()) >= scan_at:
                    scanned, figures = counted, figures | store.missing_data()
                    scan_at = began + _PAUSE_PER_SCAN * (time.monotonic() - began)
                self._figures, self._unreadable = self._figures | figures, None
            except FAULTS as error:
                if not self._unreadable:
                    log.warning("The dashboard is falling behind: %s", first_line(error))
                self._unreadable = first_line(error)
            if self._stopping.wait(_FOLLOW_EVERY_S):
                return


class SharedRecords:
    """The monitor's records, in the lake. Only the dashboard with the lease may change them."""

    def __init__(self, follower: Follower, lease: Lease) -> None:
        self._store, self._lease = follower.store, lease

    @property
    def data_version(self) -> int:
        return self._store.version

    @property
    def term(self) -> int | None:
        return self._lease.term

    def load(self) -> tuple[str | None, Sequence[OutboxRow]]:
        shared = self._lease.read()
        return shared.state, shared.outbox

    def remember_findings(self, identities: pl.DataFrame, history: str | None) -> None:
        def edit(shared: Shared) -> None:
            shared.history = history or shared.history

        self._lease.change(edit, identities)

    def save(self, state: str, messages: Sequence[OutboxRow]) -> None:
        def edit(shared: Shared) -> None:
            shared.state, shared.outbox = state, [*shared.outbox, *messages]

        self._lease.change(edit)

    def remove(self, number: int) -> None:
        def edit(shared: Shared) -> None:
            shared.outbox = [row for row in shared.outbox if row[0] != number]

        # It was delivered, so a short outage must not have it sent again.
        for _ in range(3):
            with suppress(LakeError):
                return self._lease.change(edit)
            time.sleep(1)
        return None

    def close(self) -> None:
        self._lease.close()


def opened(
    settings: Settings, stack: ExitStack
) -> tuple[LakeIngest, Store | None, SharedRecords | None]:
    if not (follower := (ingest := LakeIngest(settings, stack)).follower):
        return ingest, None, None
    follower.catch_up()
    lease = stack.enter_context(closing(Lease(follower.catalog.objects)))
    if settings.monitor:
        lease.start()
    return ingest, follower.store, SharedRecords(follower, lease)

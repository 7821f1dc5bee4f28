"""A serving store, open and kept in step with its lake."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import locket
from duckdb import DuckDBPyConnection

from tailgate_budgets import TailgateError
from tailgate_cluster.lake import Catalog, Snapshot, heartbeat, journal
from tailgate_cluster.lake.alerts import AlertsTable
from tailgate_cluster.serving.scanning import Scanner
from tailgate_cluster.serving.updating import Update
from tailgate_cluster.workers import Workers
from tailgate_sql.files import SERVING_SUFFIX, Presence, presence
from tailgate_sql.query import Query, QueryError
from tailgate_sql.store import alerts, serving
from tailgate_sql.store.serving import ServingStore

BURST_GAP_S = 5.0  # waiting for the journal takes a round, so a command does it once

_SETTLE_POLL_S = 0.2
_SNAPSHOTS_KEPT = 3


def _places(url: str) -> Iterator[Path]:
    """Each process on this machine that follows the lake has one."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tailgate")
    folder = Path(os.environ.get("TAILGATE_CACHE") or cache).expanduser()
    name = sha256(f"{os.environ.get('AWS_ENDPOINT_URL')} {url}".encode()).hexdigest()[:16]
    return (folder / name / f"{number}{SERVING_SUFFIX}" for number in count())


def _lock(place: Path) -> Any:
    """None if another has it."""
    try:
        place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (lock := locket.lock_file(f"{place}.lock", timeout=0)).acquire()
    except locket.LockError:
        return None
    except OSError as error:
        raise TailgateError(
            f"cannot keep a serving store in {place.parent}: {error.strerror}; set TAILGATE_CACHE "
            "to another folder"
        ) from None
    return lock


def local_server(url: str) -> Presence | None:
    for place in _places(url):
        if not Path(f"{place}.lock").exists():
            break
        if (writer := presence.writer_of(place)) and writer.url:
            if not (lock := _lock(place)):
                return writer
            lock.release()
    return None


def _opened(place: Path) -> ServingStore:
    try:
        store = ServingStore.open(place)
    except TailgateError:  # it is damaged, or from another version
        for suffix in ("", ".wal"):
            Path(f"{place}{suffix}").unlink(missing_ok=True)
        store = ServingStore.open(place)
    assert isinstance(store, ServingStore)
    return store


class Follower:
    def __init__(self, catalog: Catalog, workers: Workers | None) -> None:
        self.catalog = catalog
        self.lock = threading.RLock()
        self._scanner = Scanner(catalog.url, workers)
        self._alerts = AlertsTable(catalog.objects)
        self._findings: object = None
        self._snapshots: dict[int, Snapshot] = {}
        self._held, place = next((lock, p) for p in _places(catalog.url) if (lock := _lock(p)))
        self.store = _opened(place)
        self.store.client.attach = self._attach

    def close(self) -> None:
        with self.lock:
            self.store.close()
            self._held.release()

    def catch_up(self) -> None:
        with self.lock:
            snapshot, known = self.catalog.latest(), self._snapshots
            latest = [*known.items()][-_SNAPSHOTS_KEPT:]
            self._snapshots = dict([*latest, (snapshot.version, snapshot)])
            try:
                self._update(snapshot)
            except BaseException:
                self._snapshots = known
                with suppress(duckdb.Error, OSError):
                    self.store.reopen_if_failed()
                raise

    def _update(self, snapshot: Snapshot) -> None:
        position, lake = self.store.position(), self.catalog.identity
        if (position.lake, position.version) != (lake, snapshot.version) or (
            position.hash_check != self.store.hash_check()
        ):
            with self.store.transaction():
                Update(self.store, snapshot, self._scanner).run(lake)
        ids, history = self._alerts.findings()
        if (len(ids) or history) and (ids.rows(), history) != self._findings:
            with self.store.transaction():
                alerts.remember_findings(self.store, ids, history)
            self._findings = ids.rows(), history

    def settle(self, timeout_s: float) -> bool:
        """Wait until what was acknowledged before this call can be queried. False on a timeout."""
        objects, deadline = self.catalog.objects, time.monotonic() + timeout_s
        items = journal.waiting(objects)
        newest = max((each.put_ns for each in items), default=0)
        while items := [each for each in items if each.put_ns <= newest]:
            stored = set(self.catalog.latest().state.consumed)
            if not (items := [each for each in items if each.path not in stored]):
                break
            if not heartbeat.read(objects):
                if not (spans := sum(each.spans for each in items)):
                    break
                # The role may be starting, or may just have stored them and ended.
                if time.monotonic() > deadline - timeout_s + min(timeout_s, 2 * heartbeat.EVERY_S):
                    raise TailgateError(
                        f"{spans:,} acknowledged spans wait in the journal of {objects.url}, and "
                        "nothing stores them; start `tailgate serve --role attribute`, or run "
                        "`tailgate maintain`"
                    )
            elif time.monotonic() > deadline:
                return False
            time.sleep(_SETTLE_POLL_S)
            items = journal.waiting(objects)
        self.catch_up()
        return True

    def _attach(self, cursor: DuckDBPyConnection, query: Query) -> dict[str, int]:
        def scans(table: str, position: serving.Position, step_ids: Any) -> Any:
            if not (snapshot := self._snapshots.get(position.version)):
                raise QueryError("the serving store is catching up with the lake; try again")
            return self._scanner.stand_in(snapshot, query.is_own, table, position, step_ids)

        return serving.attach(cursor, query.sql, scans)

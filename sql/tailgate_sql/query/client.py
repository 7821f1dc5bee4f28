"""Clients that run read-only queries on a store, wherever it is."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Protocol

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from tailgate_sql.files import (
    LakeUrl,
    Location,
    Presence,
    journal_segments,
    ledger,
    location,
    open_or_find,
    prepare_to_read,
)
from tailgate_sql.lingering import lingering
from tailgate_sql.query import sandbox
from tailgate_sql.query.remote import RemoteClient, Unreachable
from tailgate_sql.query.sandbox import Query, QueryError

_WAIT_FOR_HANDOVER_S = 30


class Client(Protocol):
    def run(self, query: Query) -> pa.Table: ...


class OpenClient:
    """For the process that has the store open."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.connection = connection
        self.attach: sandbox.Attach | None = None
        self._cursors: dict[DuckDBPyConnection, Callable[[], None] | None] = {}
        self._holds = 0
        self._changed = threading.Condition()

    def run(self, query: Query) -> pa.Table:
        with self.cursor() as cursor:
            return sandbox.run(cursor, query, self.attach)

    @contextmanager
    def cursor(self, stop: Callable[[], None] | None = None) -> Iterator[DuckDBPyConnection]:
        """`stop` is called when it is interrupted."""
        with self._changed:
            self._changed.wait_for(lambda: not self._holds)
            try:
                cursor = self.connection.cursor()
            except duckdb.Error as error:
                raise QueryError("the store is being reopened; see the server's log") from error
            self._cursors[cursor] = stop
        try:
            yield cursor
        finally:
            with self._changed:
                del self._cursors[cursor]
                self._changed.notify_all()
                cursor.close()

    @contextmanager
    def alone(self, patience_s: float, *, interrupt: bool = True) -> Iterator[bool]:
        """Hold new queries back, and stop those that outlast `patience_s`. Yields if none runs."""
        try:
            with self._changed:
                self._holds += 1
                self._changed.wait_for(lambda: not self._cursors, patience_s)
                while interrupt and self._cursors:
                    for cursor, stop in self._cursors.items():
                        if stop:
                            stop()
                        with suppress(duckdb.Error):
                            cursor.interrupt()
                    self._changed.wait(0.05)
                is_alone = not self._cursors
            yield is_alone
        finally:
            with self._changed:
                self._holds -= 1
                self._changed.notify_all()


class FileClient:
    """Goes through the store's server if it has one, and else opens the file for each query.

    It keeps the file only while `lingering`, so an idle notebook cannot hold up a server.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._server: RemoteClient | None = None
        self._has_warned = False

    def run(self, query: Query) -> pa.Table:
        deadline = time.monotonic() + _WAIT_FOR_HANDOVER_S
        while True:
            found = open_or_find(self.path, write=False)
            if not isinstance(found, Presence):
                self._warn_of_journal(found)
                try:
                    with found.cursor() as cursor:
                        prepare_to_read(cursor, query.sql)
                        return sandbox.run(cursor, query)
                finally:
                    lingering.hold(found)
            if self._server is None or self._server.presence != found:
                self._server = RemoteClient(found)
            try:
                return self._server.run(query)
            except Unreachable:  # it may be shutting down, after which the file is ours
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _warn_of_journal(self, connection: DuckDBPyConnection) -> None:
        if self._has_warned:
            return
        self._has_warned, missing = True, 0
        if any((totals := ledger.read(self.path)).values()):
            stored = dict(connection.execute("FROM _counters").fetchall())
            missing = sum(max(total - stored.get(name, 0), 0) for name, total in totals.items())
        if missing or journal_segments(self.path):
            logging.getLogger("tailgate").warning(
                "The collector was killed, and %s spans are not in the store. `tailgate serve` or "
                "`tailgate rebuild` stores those still in its journal, and counts the rest.",
                f"{missing:,} acknowledged" if missing else "its last",
            )


def open_client(db: Location | str | None, url: str | None, token: str | None = None) -> Client:
    """For the server at `url`, or else for the store or lake `db`."""
    if url:
        return RemoteClient(Presence(0, url, token or os.environ.get("TAILGATE_TOKEN")))
    if isinstance(place := location(db), LakeUrl):
        client: Client = import_module("tailgate_cluster.serving").client_of(place)  # an extra
        return client
    return FileClient(place)

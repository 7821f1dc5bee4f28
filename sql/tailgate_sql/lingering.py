"""Keeps a store's file open between the queries of one command, or one call in a notebook.

Opening takes longer than most queries. The file is let go twice a second, so that a server which
waits for it can start.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LINGER_S = 0.5


class _Lingering:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._allowed = 0
        self._held: tuple[DuckDBPyConnection, threading.Timer] | None = None

    @contextmanager
    def allowed(self) -> Iterator[None]:
        with self._lock:
            self._allowed += 1
        try:
            yield
        finally:
            with self._lock:
                self._allowed -= 1
            self.release()

    def hold(self, connection: "DuckDBPyConnection") -> None:
        """DuckDB reuses an open database for as long as any connection to it is left."""
        with self._lock:
            if self._allowed and not self._held:
                timer = threading.Timer(_LINGER_S, self.release)
                timer.daemon = True
                self._held = connection, timer
                timer.start()
                return
        connection.close()

    def release(self) -> None:
        with self._lock:
            if self._held:
                connection, timer = self._held
                timer.cancel()
                connection.close()
                self._held = None


lingering = _Lingering()

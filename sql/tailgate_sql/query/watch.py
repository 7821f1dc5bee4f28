"""Stops a query before it takes the memory or the disk that the writer needs.

DuckDB has one pool for all connections, and no limit of its own on what a single query keeps in
lists, joined text or exact percentiles. It does not say whose memory is whose either, so when
there is too much, every query that has run for a while is stopped.
"""

import threading
from contextlib import suppress
from typing import Self

import duckdb
from duckdb import DuckDBPyConnection

MAX_SPILL_BYTES = 4 * 2**30
OUT_OF_MEMORY = "the query ran past its memory limit; narrow it, or raise TAILGATE_MEMORY_LIMIT"
_MOST_OF_POOL = 0.5
_POLL_EVERY_S = 0.1
_USAGE = """
    SELECT
        sum(memory_usage_bytes) FILTER (tag = 'ALLOCATOR')  -- this part cannot spill
            / parse_formatted_bytes(current_setting('memory_limit')),
        sum(temporary_storage_bytes)
    FROM duckdb_memory()
"""


class Watch:
    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.stopped_because: str | None = None
        self._connection = connection
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="tailgate-query", daemon=True)

    def __enter__(self) -> Self:
        self._cursor = self._connection.cursor()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join()
        self._cursor.close()

    def _watch(self) -> None:
        while not self._ended.wait(_POLL_EVERY_S):
            with suppress(duckdb.Error):  # the pool may be full for a moment
                self.stopped_because = self.stopped_because or self._excess()
            if self.stopped_because:
                self._connection.interrupt()

    def _excess(self) -> str | None:
        share, spilled = self._cursor.execute(_USAGE).fetchall()[0]
        if share > _MOST_OF_POOL:
            return OUT_OF_MEMORY
        if spilled > MAX_SPILL_BYTES:
            return f"the query spilled over {MAX_SPILL_BYTES >> 30} GiB to disk; narrow it"
        return None

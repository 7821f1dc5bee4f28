"""The process that runs users' SQL for a server. It has no access to the store's file.

Its tables are scans that it asks the server for: columns, and comparisons with constants. Every
other part of a query runs here, where it can be killed.
"""

import faulthandler
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import duckdb
import pyarrow as pa

from tailgate_sql import schema
from tailgate_sql.files import SAFE_SETTINGS, memory_limit
from tailgate_sql.query import sandbox
from tailgate_sql.query.external import Comparisons, ExternalTable
from tailgate_sql.query.memory_cap import capped
from tailgate_sql.query.sandbox import Query, QueryError
from tailgate_sql.query.watch import MAX_SPILL_BYTES
from tailgate_sql.text import identifier

DATABASE_SIZE = "_database_size"
GRACE_S = 1  # beyond a query's limit, for DuckDB to stop it by itself

_UNCOUNTED_BYTES = 256 * 2**20  # beyond DuckDB's own limit and the result
_MOST_RESULT_BYTES = 512 * 2**20


class Channel:
    def __init__(self, reading: IO[bytes], writing: IO[bytes]) -> None:
        self._reading, self._writing = reading, writing

    def send(self, *message: Any) -> None:
        pickle.dump(message, self._writing, pickle.HIGHEST_PROTOCOL)
        self._writing.flush()

    def receive(self) -> Any:
        return pickle.load(self._reading)


class _Scans:
    """One transaction of the server's gives them all, and it can only give one at a time."""

    def __init__(self, channel: Channel, folder: Path, files: ExitStack) -> None:
        self._channel, self._folder, self._files = channel, folder, files
        self._current: list[IO[bytes] | None] | None = None  # holds the rest, once put aside
        self._spilled = 0

    def batches(self, table: str, columns: Sequence[str], where: Comparisons) -> Iterator[Any]:
        if self._current:
            self._current[0] = self._put_aside()
        own: list[IO[bytes] | None] = [None]
        self._current = own
        self._channel.send("scan", table, columns, where.sql)
        try:
            while (batch := pickle.load(own[0]) if own[0] else self._next()) is not None:
                yield batch
        finally:
            if self._current is own:
                self._current = None

    def _next(self) -> Any:
        self._channel.send("next")
        return self._channel.receive()[0]

    def _put_aside(self) -> IO[bytes]:
        file = self._files.enter_context(tempfile.TemporaryFile(dir=self._folder.parent))  # noqa: SIM115
        while (batch := self._next()) is not None:
            if (spilled := self._spilled + batch.nbytes) > MAX_SPILL_BYTES:
                raise OSError(f"the query spilled over {MAX_SPILL_BYTES >> 30} GiB; narrow it")
            self._spilled = spilled
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)
        pickle.dump(None, file)
        file.seek(0)
        return file


def _answer(
    connection: duckdb.DuckDBPyConnection,
    scans: _Scans,
    query: Query,
    tables: dict[str, tuple[pa.Schema, int]],
) -> pa.Table:
    with connection.cursor() as cursor:
        for name, (columns, size) in tables.items():
            cursor.register(name, ExternalTable(columns, size, partial(scans.batches, name)))
        if DATABASE_SIZE in tables:
            source = identifier(DATABASE_SIZE)
            cursor.execute(f"CREATE TEMP MACRO pragma_database_size() AS TABLE FROM {source}")
        schema.lend_views(cursor, query.sql, tables)
        sandbox.check(cursor, query.sql)
        # As if it were our own, since it is checked and the server hides the large values.
        return sandbox.run(cursor, replace(query, is_own=True, is_small=False))


def main(folder: Path) -> None:
    """`folder` is for what spills."""
    channel = Channel(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": memory_limit(),
        "temp_directory": str(folder),
        "max_temp_directory_size": f"{MAX_SPILL_BYTES}B",
        "threads": 1,  # scans come one at a time, and ingest needs a core
    }
    connection = duckdb.connect(config=config)
    connection.execute(SAFE_SETTINGS)
    ((limit,),) = connection.execute(
        "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
    ).fetchall()
    channel.send("ready")
    with suppress(EOFError, BrokenPipeError):
        while True:
            query, tables = channel.receive()
            # The server kills it sooner, unless the server itself was killed.
            faulthandler.dump_traceback_later(min(query.seconds, 1e6) + 5 * GRACE_S, exit=True)
            most = limit + _UNCOUNTED_BYTES + min(query.max_bytes, _MOST_RESULT_BYTES)
            with ExitStack() as files:
                try:
                    with capped(most):
                        table = _answer(connection, _Scans(channel, folder, files), query, tables)
                    channel.send("done", table)
                    del table
                except QueryError as error:
                    channel.send("failed", str(error))
                except (duckdb.Error, MemoryError) as error:
                    channel.send("failed", sandbox.explain(error, query))
            faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

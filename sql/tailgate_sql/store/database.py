"""A store's file, open for writing. One thread of one process writes at a time."""

import json
import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, cast

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from tailgate_budgets import TailgateError
from tailgate_sql.files import Presence, open_or_find, presence, reserve
from tailgate_sql.query import OpenClient
from tailgate_sql.schema.rollups import HASH_CHECK
from tailgate_sql.text import literal

ROW_GROUP = 122_880  # DuckDB compresses, skips and frees so many rows together
MISSING_DATA = "SELECT (FROM _incomplete) AS incomplete, (FROM _sender_drops) AS dropped_by_senders"


class Database:
    def __init__(self, path: Path, connection: DuckDBPyConnection) -> None:
        self.path = path
        self._root = connection
        self._connection = connection.cursor()
        self.client = OpenClient(connection)
        self.version = 0  # rises with every commit
        self.copying = threading.Lock()  # held by a backup
        try:
            self._announce()
        except OSError as error:
            connection.close()
            raise TailgateError(
                f"cannot write beside {path}: {error.strerror}; mend that and run this again"
            ) from error

    def _announce(self) -> None:
        try:
            presence.announce(self.path, Presence(os.getpid()))
        except OSError:
            reserve.release(self.path)
            presence.announce(self.path, Presence(os.getpid()))

    @classmethod
    def open(cls, path: Path) -> Self | Presence:
        """Open or create the store, unless a server has it."""
        found = open_or_find(path, write=True)
        return found if isinstance(found, Presence) else cls(path, found)

    def close(self) -> None:
        self._connection.close()
        self._root.close()
        presence.withdraw(self.path)

    def reopen_if_failed(self) -> None:
        """Reopen the file if DuckDB has given it up, as it does after some failed writes."""
        with suppress(duckdb.Error):
            self._connection.execute("SELECT count(*) FROM _meta").fetchall()
            return
        with self.client.alone(0):
            for connection in (self._connection, self._root):
                with suppress(duckdb.Error):
                    connection.close()
            found = open_or_find(self.path, write=True)
            if isinstance(found, Presence):
                raise OSError(f"another server has taken {self.path}")
            self._root = self.client.connection = found
            self._connection = found.cursor()
            self.version += 1
        logging.getLogger("tailgate").info("Reopened %s after a failed write", self.path)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._connection.begin()
        try:
            yield
            self._connection.commit()
            self.version += 1
        except BaseException:
            with suppress(duckdb.Error):  # a failed commit has rolled back already
                self._connection.rollback()
            raise

    def execute(
        self, sql: str, parameters: Sequence[Any] = (), incoming: pl.DataFrame | None = None
    ) -> pl.DataFrame:
        """Run one statement with full rights, in which `incoming` is a table."""
        if incoming is not None:
            self._connection.register("incoming", incoming.to_arrow())
        table = self._connection.execute(sql, list(parameters) or None).to_arrow_table()
        if incoming is not None:
            self._connection.unregister("incoming")
        return cast(pl.DataFrame, pl.from_arrow(table))

    def setting(self, key: str) -> str | None:
        found = self._connection.execute(f"FROM _meta WHERE key = {literal(key)}").fetchall()
        return found[0][1] if found else None

    def set_setting(self, key: str, value: str) -> None:
        self._connection.execute("INSERT OR REPLACE INTO _meta VALUES (?, ?)", [key, value])

    def counter(self, name: str) -> int:
        found = self._connection.execute("FROM _counters WHERE name = ?", [name]).fetchall()
        return found[0][1] if found else 0

    def count(self, increments: Mapping[str, int]) -> None:
        if increments:
            self.execute(
                "INSERT INTO _counters FROM incoming "
                "ON CONFLICT DO UPDATE SET value = "
                "excluded.value + CASE WHEN excluded.name LIKE 'last %' THEN 0 ELSE value END",
                incoming=pl.DataFrame({"name": list(increments), "value": increments.values()}),
            )

    def counts(self) -> dict[str, Any]:
        """The totals of what `count` was given."""
        counts = self.execute("FROM _counts").row(0, named=True)
        return counts | {"refused_because": json.loads(counts["refused_because"])}

    def missing_data(self) -> dict[str, int]:
        """Incomplete traces, and spans that senders dropped. It scans the spans."""
        return self.execute(MISSING_DATA).row(0, named=True)

    def last_batch(self) -> int:
        return int(self.setting("last_batch") or 0)

    def hash_check(self) -> int:
        return int(self.execute(f"SELECT {HASH_CHECK}").item())

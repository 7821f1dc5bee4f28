"""Sorts a file's records by trace on disk, for formats in which a span needs its neighbours.

SQLite does the sort, as such files often hold one trace each. For 200 records it took 1 ms, and
DuckDB 30 ms with its start. DuckDB was twice as quick for 100,000.
"""

import marshal
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from tailgate_collector.files.source import Damaged


class ByTrace:
    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None

    def add(self, trace_id: int, record: Any) -> None:
        try:
            if self._database is None:
                self._database = sqlite3.connect("")  # a temporary file, removed on closing
                self._database.execute("CREATE TABLE records (trace, record)")
            row = trace_id.to_bytes(16), marshal.dumps(record)
            self._database.execute("INSERT INTO records VALUES (?, ?)", row)
        except sqlite3.Error as error:
            raise _no_room(error) from None

    def traces(self) -> Iterator[tuple[int, list[Any]]]:
        if self._database is None:
            return
        try:
            with closing(self._database) as database:
                rows = database.execute("SELECT trace, record FROM records ORDER BY trace")
                for trace, group in groupby(rows, itemgetter(0)):
                    yield int.from_bytes(trace), [marshal.loads(row[1]) for row in group]
        except sqlite3.Error as error:
            raise _no_room(error) from None


def _no_room(error: sqlite3.Error) -> Damaged:
    return Damaged(f"sorting it in the temporary folder failed ({error})")

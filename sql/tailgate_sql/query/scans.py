"""What a server does for a query that runs in a worker: plain scans, in one transaction."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection

from tailgate_sql import schema
from tailgate_sql.query import sandbox
from tailgate_sql.query.sandbox import Attach, Query
from tailgate_sql.query.worker import DATABASE_SIZE
from tailgate_sql.text import identifier

# These are scanned in place of their tables, so that a comparison of their columns is made here.
_VIEWS = {
    "_span_rows": "_spans",
    "_whole_span_rows": "_spans",
    "_request_rows": "_requests",
    "_whole_request_rows": "_requests",
}
_TEXTS = {"attributes", "events"}
_ONE_TRACE = [re.compile(rf'"_trace_{half}" = (\d+)') for half in ("hi", "lo")]
_JSON = {"ARROW:extension:name": "arrow.json"}


class Scans:
    def __init__(self, cursor: DuckDBPyConnection, query: Query, attach: Attach | None) -> None:
        self._cursor, self._sql = cursor, query.sql
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._is_lean = sandbox.begin(cursor, query)
        self._attached = dict(attach(cursor, query)) if attach else {}

    def tables(self, known: dict[str, pa.Schema]) -> dict[str, tuple[pa.Schema, int]]:
        """The columns and about how many rows, of each that the query may read."""
        listing = "SELECT table_name, estimated_size FROM duckdb_tables() WHERE NOT temporary"
        sizes = dict(self._cursor.execute(listing).fetchall()) | self._attached
        sizes |= {view: sizes[table] for view, table in _VIEWS.items()}
        needed = schema.names_behind(self._sql, _VIEWS)
        names = [name for name in sizes if name in needed]
        names += [DATABASE_SIZE] if "pragma_database_size" in needed else []
        for name in set(names) - set(known):
            empty = self._cursor.sql(f"FROM {_source(name)} LIMIT 0")
            known[name] = pa.schema(
                field.with_metadata(_JSON) if str(kind) == "JSON" else field
                for field, kind in zip(empty.to_arrow_table().schema, empty.types, strict=True)
            )
        return {name: (known[name], sizes.get(name, 1)) for name in names}

    def begin(self, table: str, columns: Sequence[str], condition: str) -> None:
        self._batches = iter(())
        has_text = not _TEXTS.isdisjoint(columns) or any(f'"{n}"' in condition for n in _TEXTS)
        if self._is_lean or not has_text:
            table = table.removeprefix("_whole") if table in _VIEWS else table
        rows = 256 if table.startswith("_whole") or table == "_values" else 65_536
        halves = [found[1] for each in _ONE_TRACE if (found := each.search(condition))]
        if table in _VIEWS and len(halves) == 2 and not re.search("OR|NOT|'", condition):
            ids = ", ".join(f"{half}::UBIGINT" for half in halves)
            condition += f" AND _batch IN (FROM _batches_of({ids}))"
        selected = ", ".join(map(identifier, columns))
        relation = self._cursor.sql(f"SELECT {selected} FROM {_source(table)} WHERE {condition}")
        self._batches = iter(relation.to_arrow_reader(min(rows, 4096) if has_text else rows))

    def next(self) -> pa.RecordBatch | None:
        return next(self._batches, None)

    def close(self) -> None:
        self._batches = iter(())


def _source(table: str) -> str:
    return "pragma_database_size()" if table == DATABASE_SIZE else identifier(table)

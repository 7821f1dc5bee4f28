"""The serving store of a lake: its rollups, its sample tiers and its newest requests.

Queries find every other row through `attach`, so the reader and the views are the usual ones.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache

import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from tailgate_sql import schema
from tailgate_sql.query import Query, as_frame
from tailgate_sql.query.external import ExternalTable, Scan
from tailgate_sql.read import Filter
from tailgate_sql.schema import portable, rules
from tailgate_sql.schema.pooling import POOLS, setting_of
from tailgate_sql.schema.rollups import TIERS, in_tier
from tailgate_sql.store import rollups
from tailgate_sql.store.database import MISSING_DATA
from tailgate_sql.store.portable import numbered
from tailgate_sql.store.writing import Store

TRACES, VALUES, LENGTHS = "traces", "values", "lengths"
# What stands in for each table. Those that no lake has by name are made from its spans.
_STAND_INS = {
    "_spans": portable.SPANS,
    "_phases": portable.PHASES,
    "_requests": portable.REQUESTS,
    "_traces": TRACES,
    "_values": VALUES,
    "_value_ids": LENGTHS,
}
_BATCHES = """
    INSERT INTO _batches
    SELECT unnest(range(first, last + 1)), to_timestamp(arrived), to_timestamp(arrived),
        spans // (last + 1 - first), imported, spans > 0
    FROM incoming
"""


@dataclass(frozen=True)
class Position:
    """How far it has followed which lake."""

    lake: str = ""
    version: int = -1
    held_from: int = 0  # it has every request of this batch and later ones
    hash_check: int = 0

    @property
    def wanted(self) -> str:
        """The condition on the lake's requests that it has a copy of."""
        is_sampled = Filter(share=1 / min(TIERS.values())).sql
        return f"_batch >= {self.held_from} OR {is_sampled}"


@dataclass(frozen=True)
class Summary:
    """What a lake says of itself."""

    last_batch: int
    complete_batches: int
    encoded_rules: str
    rebuilt: tuple[int, int]  # so many of so many
    keys: tuple[str, ...]
    pooled: Mapping[str, str]
    large_keys: Sequence[str]
    counters: Mapping[str, int]
    rollups_from_s: float


class ServingStore(Store):
    def position(self) -> Position:
        return _position(self._connection)

    def missing_data(self) -> dict[str, int]:
        return as_frame(self.client.run(Query(MISSING_DATA, is_own=True))).row(0, named=True)

    def start_afresh(self) -> None:
        for table in schema.table_definitions().keys() - {"_meta"}:
            self.execute(f"DELETE FROM {table}")
        self.execute("DELETE FROM _meta WHERE key NOT IN ('format', 'views')")
        self.execute("CREATE OR REPLACE TABLE _entries (name TEXT, kind TEXT, first INT, last INT)")

    def exchange_entries(self, entries: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        """Remember these. Return those that are gone, and the names of the new ones."""
        known = self.execute("FROM _entries")
        gone, new = known.join(entries, "name", "anti"), entries.join(known, "name", "anti")
        if len(gone):
            self.execute(
                "DELETE FROM _entries WHERE name IN (FROM incoming)", incoming=gone[["name"]]
            )
        self.execute("INSERT INTO _entries FROM incoming", incoming=new[known.columns])
        return gone, new["name"]

    def remove_batches(self, ranges: pl.DataFrame, kept: pl.DataFrame) -> None:
        """From `first` through `last`, but for the requests of the `kept` traces."""
        self.execute(f"DELETE FROM _batches WHERE {(chosen := _within(ranges))}")
        for table in ("_requests", *TIERS):
            self.execute(
                f"DELETE FROM {table} AS old WHERE ({chosen}) AND NOT EXISTS (FROM incoming AS i "
                "WHERE i.batch = old.batch AND i.trace_lo = old.trace_lo "
                "AND i.trace_hi = old.trace_hi)",
                incoming=kept,
            )

    def add_batches(self, groups: pl.DataFrame) -> None:
        self.execute(_BATCHES, incoming=groups["first", "last", "arrived", "spans", "imported"])

    def add_requests(self, requests: pl.DataFrame, held_from: int) -> None:
        requests = numbered(self, requests)
        if len(held := requests.filter(pl.col("batch") >= held_from)):
            self.execute("INSERT INTO _requests FROM incoming", incoming=held)
        for tier, one_in in reversed(TIERS.items()):
            requests = self.execute(f"FROM incoming WHERE {in_tier(one_in)}", incoming=requests)
            if requests.is_empty():
                break
            self.execute(f"INSERT INTO {tier} FROM incoming", incoming=requests)

    def remove_days(self, first: int, last: int) -> None:
        rollups.remove(self, f"minute >= {first * 1440} AND minute < {(last + 1) * 1440}")

    def reach(self, position: Position, summary: Summary) -> None:
        self.execute(f"DELETE FROM _requests WHERE batch < {position.held_from}")
        if summary.rollups_from_s:
            rollups.remove(self, rollups.expired_before(summary.rollups_from_s))
        last, was = summary.last_batch, rollups.progress(self)
        now = replace(was, rolled=last, sampled=last, keys=summary.keys)
        rollups.save(self, replace(now, hash_check=position.hash_check))
        settings = {
            schema.LAKE: json.dumps(asdict(position)),
            rules.RULES: summary.encoded_rules,
            rules.STALE: "{} {}".format(*summary.rebuilt),
            rules.COMPLETE: str(summary.complete_batches),
            **{key: summary.pooled.get(key, "") for key in map(setting_of, POOLS)},
        }
        rows = pl.DataFrame({"key": list(settings), "value": list(settings.values())})
        self.execute("INSERT OR REPLACE INTO _meta FROM incoming", incoming=rows)
        counters = pl.DataFrame(
            list(summary.counters.items()), {"name": pl.String, "value": pl.Int64}, orient="row"
        )
        self.execute("INSERT OR REPLACE INTO _counters FROM incoming", incoming=counters)
        if summary.large_keys:
            keys = pl.DataFrame({"key": summary.large_keys})
            self.execute(
                "INSERT INTO _large_keys FROM incoming EXCEPT FROM _large_keys", incoming=keys
            )


# Takes a stand-in's name, the position, and each step's id. Gives a scan and about its size, or
# None if the serving store has all its rows.
Scans = Callable[[str, Position, Callable[[], dict[str, int]]], tuple[Scan, int] | None]


def attach(cursor: DuckDBPyConnection, sql: str, scans: Scans) -> dict[str, int]:
    """Temporary objects hide those of the same names, from the store's own views too."""
    needed = _names_behind(sql)
    if needed.isdisjoint(_STAND_INS):
        return {}
    position, sizes = _position(cursor), {}

    def step_ids() -> dict[str, int]:
        return dict(cursor.execute("SELECT step, step_id FROM _steps").fetchall())

    for table in needed.intersection(_STAND_INS):
        if not (found := scans(_STAND_INS[table], position, step_ids)):
            continue
        scan, sizes[table] = found
        name = "_older_requests" if table == "_requests" else table
        cursor.register(name, ExternalTable(_columns()[table], sizes[table], scan))
    if "_requests" in sizes:
        ((database,),) = cursor.execute("SELECT current_database()").fetchall()
        cursor.execute(f"""
            CREATE TEMP VIEW _requests AS FROM "{database}".main._requests
            UNION ALL FROM _older_requests WHERE batch < {position.held_from}
        """)
    if "_recent_spans" in needed:  # a scan can skip files only by a constant
        ((first,),) = cursor.execute("FROM _first_recent_batch").fetchall()
        cursor.execute(f"""
            CREATE TEMP VIEW _recent_spans AS
            FROM _stored_spans WHERE _is_work(name) AND batch >= {first or 0}
        """)
    return sizes


@lru_cache(256)
def _names_behind(sql: str) -> frozenset[str]:
    return frozenset(schema.names_behind(sql) & {*_STAND_INS, "_recent_spans"})


@cache
def _columns() -> dict[str, pa.Schema]:
    return portable.schemas_of({table: f"FROM {table}" for table in _STAND_INS})


def _position(connection: DuckDBPyConnection) -> Position:
    found = connection.execute(f"SELECT value FROM _meta WHERE key = '{schema.LAKE}'").fetchall()
    return Position(**json.loads(found[0][0])) if found else Position()


def _within(ranges: pl.DataFrame) -> str:
    return " OR ".join(f"batch BETWEEN {a} AND {b}" for a, b in _joined(ranges["first", "last"]))


def _joined(ranges: pl.DataFrame) -> Iterable[list[int]]:
    joined: list[list[int]] = []
    for first, last in sorted(ranges.rows()):
        if joined and first <= joined[-1][1] + 1:
            joined[-1][1] = max(joined[-1][1], last)
        else:
            joined.append([first, last])
    return joined

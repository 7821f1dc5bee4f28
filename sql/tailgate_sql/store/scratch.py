"""An empty store in memory, for running the store's SQL on rows that a lake keeps."""

import queue
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import duckdb
import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from tailgate_sql import schema
from tailgate_sql.files import SAFE_SETTINGS
from tailgate_sql.schema import portable, rules
from tailgate_sql.schema.pooling import POOLS, setting_of
from tailgate_sql.store import histograms
from tailgate_sql.store.portable import numbered
from tailgate_sql.store.writing import Store

_idle: queue.LifoQueue[DuckDBPyConnection] = queue.LifoQueue()  # making one takes a while


@dataclass(frozen=True)
class Counted:
    """Requests to add to rollups, or with a `sign` of -1 to take out."""

    requests: pl.DataFrame
    keys: Sequence[str]
    sign: int = 1
    expired: bool = False


class Scratch(Store):
    """It is a context manager, at whose end everything written is forgotten."""

    def __init__(self) -> None:
        try:
            self._connection = _idle.get_nowait()
        except queue.Empty:
            self._connection = _connect()

    def __enter__(self) -> Self:
        self._connection.begin()
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(duckdb.Error):
            self._connection.rollback()
            _idle.put(self._connection)

    def follow(self, encoded_rules: str, names: Mapping[str, Collection[str]]) -> None:
        """Begin with these rules, and these names in use."""
        self.set_setting(rules.RULES, encoded_rules)
        for kind in POOLS:
            known = pl.Series(kind, list(names.get(kind, ())), pl.String).to_frame()
            self.execute(f"INSERT INTO _{kind}_names FROM incoming", incoming=known)

    def names(self) -> dict[str, list[str]]:
        return {kind: self.execute(f"FROM _{kind}_names")[kind].to_list() for kind in POOLS}

    def pooled(self) -> dict[str, str]:
        """The settings that say which kinds of name had no room."""
        return {key: shape for key in map(setting_of, POOLS) if (shape := self.setting(key))}

    def rollups_of(self, sources: Sequence[Counted], resources: pl.DataFrame) -> pl.DataFrame:
        if not (sources := [each for each in sources if len(each.requests)]):
            return portable.empty(portable.ROLLUPS)
        self.describe(resources)
        rows = pl.concat(each.requests.with_columns(batch=n) for n, each in enumerate(sources))
        rows = numbered(self, rows).with_columns(calls=None)  # the costliest to hand over
        described = [
            histograms.described(
                f"FROM _rows_of('incoming') WHERE _batch = {n}", str(s.sign), s.expired, s.keys
            )
            for n, s in enumerate(sources)
        ]
        counts = histograms.with_only_top(
            histograms.summed(histograms.count(self, described, rows))
        )
        named = self.execute(portable.named_rollups("FROM incoming"), incoming=counts)
        return portable.with_edges(named)

    def meeting(self, rows: pa.Table, condition: str, *, as_read: bool = False) -> pa.ChunkedArray:
        """Which rows do. With `as_read`, it is on requests as the reader sees them."""
        self._connection.register("given", rows)
        source = "_rows_of('given')" if as_read else "given"
        tested = self._connection.execute(f"SELECT ({condition}\n) IS TRUE FROM {source}")
        mask = pa.table(tested.to_arrow_table()).column(0)
        self._connection.unregister("given")
        return mask


def summed_rollups(rows: pl.DataFrame) -> pl.DataFrame:
    sums = histograms.summed(portable.with_buckets(rows), portable.CELL)
    sums = sums.filter(pl.col("requests") != 0)
    return portable.with_edges(histograms.with_only_top(sums, portable.CELL))


def _connect() -> DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "threads": 1,
        "temp_directory": "",
    }
    connection = duckdb.connect(config=config)
    connection.execute(SAFE_SETTINGS)
    schema.create_tables(connection)
    schema.lend_views(connection, "_rows_of _bucket")
    return connection

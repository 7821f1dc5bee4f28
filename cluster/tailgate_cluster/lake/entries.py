"""The rows of the catalog. An entry never changes: another takes its place."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any
from uuid import uuid4

import polars as pl

from tailgate_sql.schema.portable import REQUESTS, ROLLUPS, SPANS

INDEX = "trace_index"

# A late span rewrites its file group, and one task holds a group in memory.
_MOST_ROWS = {SPANS: 300_000, REQUESTS: 200_000, ROLLUPS: 500_000, INDEX: 2_000_000}
_MOST_IN_MEMORY = 160 * 2**20


class Kind(StrEnum):
    GROUP = "group"  # the whole traces of some batches, in a file for each table
    ROLLUPS = ROLLUPS
    INDEX = INDEX


@dataclass(frozen=True)
class File:
    table: str
    name: str
    bytes: int
    rows: int
    in_memory: int = 0  # about so many bytes
    earliest: int | None = None  # of `started_at`, in microseconds
    latest: int | None = None
    has_values: bool = False  # large ones

    @property
    def path(self) -> str:
        return f"{self.table}/{self.name}"


@dataclass(frozen=True)
class Entry:
    kind: str
    files: tuple[File, ...]
    first: int  # batch; for rollups, version of the catalog
    last: int
    low: int = 0  # of rollups, the first minute in microseconds; of the index, the least key
    high: int = 0
    arrived: float = 0  # its last spans, in seconds since the epoch
    first_arrived: float = 0
    # Of a group
    revised: int = 0  # the last version that added or changed rows, and did not just remove some
    imported: bool = False
    waits: bool = False  # for the root of a trace
    rules: int = 0  # which of the lake's sets of rules its facts follow
    keys: tuple[str, ...] = ()  # the attributes with which its requests are in the rollups
    spans_from: float = 0  # when its spans' age begins
    facts_from: float = 0
    # Of rollups
    expired_low: int | None = None  # the first minute with requests that retention removed
    # Of the index
    level: int = 0  # how many times its range of keys has been split
    name: str = field(default_factory=lambda: uuid4().hex)

    def file(self, table: str) -> File | None:
        return next((each for each in self.files if each.table == table), None)

    def changed(self, written: dict[str, File | None] | None = None, **values: Any) -> "Entry":
        """Its successor. A table that is `written` as None is left with no rows."""
        files = {each.table: each for each in self.files} | (written or {})
        return replace(self, files=tuple(filter(None, files.values())), name=uuid4().hex, **values)

    def rows(self, table: str) -> int:
        return sum(each.rows for each in self.files if each.table == table)

    @property
    def fill(self) -> float:
        """1 is as large as compaction makes one."""
        shares = (
            each.rows / _MOST_ROWS[each.table] for each in self.files if each.table in _MOST_ROWS
        )
        return max([*shares, sum(each.in_memory for each in self.files) / _MOST_IN_MEMORY])


_NUMBERS = dict.fromkeys(("bytes", "rows", "in_memory", "earliest", "latest"), pl.Int64)
_FILE = pl.Struct({"table": pl.String, "name": pl.String, **_NUMBERS, "has_values": pl.Boolean})
SCHEMA = pl.Schema(
    {"name": pl.String(), "kind": pl.String(), "files": pl.List(_FILE), "keys": pl.List(pl.String)}
    | dict.fromkeys(("first", "last", "low", "high", "revised", "rules", "level"), pl.Int64())
    | dict.fromkeys(("arrived", "first_arrived", "spans_from", "facts_from"), pl.Float64())
    | {"imported": pl.Boolean(), "waits": pl.Boolean(), "expired_low": pl.Int64()}
    # These follow from the others, and spare a look at each entry.
    | {"spans": pl.Int64(), "requests": pl.Int64(), "bytes": pl.Int64(), "fill": pl.Float64()}
)
_DERIVED = ("spans", "requests", "bytes", "fill")


def as_frame(entries: Iterable[Entry]) -> pl.DataFrame:
    rows = [
        asdict(each)
        | {"files": [asdict(file) for file in each.files], "keys": list(each.keys)}
        | {"spans": each.rows(SPANS), "requests": each.rows(REQUESTS), "fill": each.fill}
        | {"bytes": sum(file.bytes for file in each.files), "kind": str(each.kind)}
        for each in entries
    ]
    return pl.DataFrame(rows, SCHEMA)


def from_frame(rows: pl.DataFrame) -> list[Entry]:
    found = rows.select(SCHEMA.names()).drop(_DERIVED).rows(named=True)
    for row in found:
        row.update(files=tuple(File(**each) for each in row["files"]), keys=tuple(row["keys"]))
    return [Entry(**row) for row in found]

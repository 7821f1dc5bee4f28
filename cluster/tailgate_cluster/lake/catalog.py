"""The one table that says which files a lake has.

Delta has no transaction across tables. So a change counts once the catalog has it, and the other
tables' logs are brought in step afterwards.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache

import polars as pl

from tailgate_budgets import TailgateError
from tailgate_budgets.model import Retention
from tailgate_cluster.lake import entries
from tailgate_cluster.lake.entries import Entry, Kind
from tailgate_cluster.lake.objects import PROBES, Objects, objects_at
from tailgate_cluster.lake.versioned import Version, VersionedTable

CATALOG = "catalog"

_NO_STRANGERS = {CATALOG, PROBES, "lost+found"}


@dataclass
class State:
    """What the lake knows besides its files."""

    last_batch: int = 0
    rules: str = "[]"
    rules_number: int = 0
    keys: list[str] = field(default_factory=list)  # the attributes that rollups keep
    key_values: dict[str, list[str]] = field(default_factory=dict)
    too_varied: list[str] = field(default_factory=list)
    names: dict[str, list[str]] = field(default_factory=dict)  # of actions and steps
    pooled: dict[str, str] = field(default_factory=dict)
    large_keys: list[str] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    retention: dict[str, float] = field(default_factory=dict)  # none until a server sets it
    rollups_from_s: float = 0  # those of removed requests are not kept before this
    consumed: list[str] = field(default_factory=list)  # in the journal still, perhaps
    results: dict[str, list[int]] = field(default_factory=dict)  # of the latest imports
    settings: dict[str, str] = field(default_factory=dict)  # how far each copy has come

    @property
    def limits(self) -> Retention:
        return Retention(**dict.fromkeys(Retention.model_fields, float("inf")) | self.retention)


@dataclass(frozen=True, eq=False)
class Snapshot:
    url: str
    stored: Version

    def __reduce__(self) -> tuple[object, ...]:
        """A worker reads it from the lake, once."""
        return _read, (self.url, self.stored.number, self.stored.file)

    @property
    def objects(self) -> Objects:
        return objects_at(self.url)

    @property
    def version(self) -> int:
        return self.stored.number

    @cached_property
    def state(self) -> State:
        return self.new_state()

    def new_state(self) -> State:
        """A copy to change."""
        return State(**json.loads(self.stored.note))

    def rows(self, kind: Kind) -> pl.DataFrame:
        return self.stored.rows.filter(kind=str(kind))

    @cached_property
    def groups(self) -> pl.DataFrame:
        """In the order of their batches, which do not overlap."""
        return self.rows(Kind.GROUP).sort("first")

    def entries(self, kind: Kind, *conditions: pl.Expr) -> list[Entry]:
        return entries.from_frame(self.rows(kind).filter(True, *conditions).sort("first", "name"))

    def groups_of(self, batches: pl.Series) -> list[Entry]:
        wanted = batches.cast(pl.Int64).unique().to_frame("batch").sort("batch")
        found = wanted.join_asof(self.groups, left_on="batch", right_on="first")
        holding = found.filter(pl.col("batch") <= pl.col("last")).drop("batch")
        return entries.from_frame(holding.unique("name", maintain_order=True))

    @cached_property
    def files(self) -> pl.DataFrame:
        """With the `first` and `last` batch of each."""
        listed = self.stored.rows.select("first", "last", "files")
        return listed.explode("files", empty_as_null=False).unnest("files")

    @property
    def bytes(self) -> int:
        return int(self.stored.rows["bytes"].sum())

    @property
    def rebuilt(self) -> tuple[int, int]:
        """How many groups with spans follow today's rules, and how many there are."""
        rules = self.groups.filter(pl.col("spans") > 0)["rules"]
        return int((rules == self.state.rules_number).sum()), len(rules)


class _Table(VersionedTable):
    def __init__(self, url: str) -> None:
        super().__init__(objects_at(url), CATALOG, entries.SCHEMA)


@lru_cache(2)
def _read(url: str, number: int, file: str | None) -> Snapshot:
    return Snapshot(url, _Table(url).read(number, file))


class Catalog:
    def __init__(self, url: str) -> None:
        self.url, self._table = url, _Table(url)
        self.objects = self._table.objects
        self._snapshot: Snapshot | None = None

    @property
    def identity(self) -> str:
        return self._table.identity

    def open_to_write(self) -> None:
        """Create the lake if there is none."""
        present = {name for name in self.objects.top_level() if not name.startswith(".")}
        if present - _NO_STRANGERS and not self._table.latest():
            raise TailgateError(f"{self.url} holds other files; name a new or empty place")
        self.objects.check_conditional_puts()
        self._table.latest(create=True)

    def latest(self) -> Snapshot:
        if not (stored := self._table.latest()):
            raise TailgateError(
                f"there is no lake at {self.url}; `tailgate serve`, `import` or `push` makes one"
            )
        if not (snapshot := self._snapshot) or snapshot.stored is not stored:
            snapshot = self._snapshot = Snapshot(self.url, stored)
        return snapshot

    def commit(
        self, was: Snapshot, state: State, removed: Sequence[str], added: Sequence[Entry]
    ) -> bool:
        """False if another writer has committed since `was`."""
        kept = was.stored.rows.filter(~pl.col("name").is_in(list(removed)))
        rows = pl.concat([kept, entries.as_frame(added)], rechunk=True)
        return bool(self._table.replace(was.stored, rows, json.dumps(asdict(state))))

"""What a task is given, and what it gives back to be committed."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import orjson
import polars as pl

from tailgate_budgets import Budgets
from tailgate_cluster.lake import Entry, Kind, Objects, Snapshot, State, parquet
from tailgate_collector.pipeline import WriteResult
from tailgate_sql.schema import pooling
from tailgate_sql.schema.portable import ROLLUPS
from tailgate_sql.store.rollups import MOST_VALUES, warn_of_varied

_MOST_LARGE_KEYS = 10_000


@dataclass(frozen=True)
class Work:
    snapshot: Snapshot
    budgets: Budgets
    now: float = field(default_factory=time.time)

    @property
    def objects(self) -> Objects:
        return self.snapshot.objects

    @property
    def version(self) -> int:
        """The one that it will make."""
        return self.snapshot.version + 1


@dataclass
class Change:
    removed: list[str] = field(default_factory=list)  # names of entries
    added: list[Entry] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    result: WriteResult = field(default_factory=WriteResult)
    moved: pl.DataFrame | None = None  # traces, with the batch that must now lose them
    names: dict[str, list[str]] = field(default_factory=dict)
    pooled: dict[str, str] = field(default_factory=dict)
    large_keys: set[str] = field(default_factory=set)
    key_values: dict[str, set[str]] = field(default_factory=dict)

    def replace(self, old: Entry, new: Entry) -> "Change":
        self.removed.append(old.name)
        self.added += [new] if new.files else []
        return self

    def add_rollups(self, work: Work, rows: pl.DataFrame) -> None:
        self.added += rollups_entry(work.objects, rows, work.version, work.version, work.now)
        described = rows.filter(~pl.col("expired")).select("attributes", "resource").unique()
        for own, resource in described.rows():
            of_sender = orjson.loads(resource or "{}")
            for key, value in orjson.loads(own).items():
                if (value := of_sender.get(key) if value is None else value) is not None:
                    self.key_values.setdefault(key, set()).add(str(value))

    def apply_to(self, state: State) -> None:
        for name, number in self.counts.items():
            state.counters[name] = state.counters.get(name, 0) + number
            if name.startswith(("refused: ", "unsampled")):
                state.counters[f"last {name}"] = int(time.time())
        for kind, names in self.names.items():
            state.names[kind] = sorted({*state.names.get(kind, ()), *names})
        for kind in pooling.POOLS:
            if (key := pooling.setting_of(kind)) in self.pooled.keys() - state.pooled.keys():
                state.pooled[key] = self.pooled[key]
                logging.getLogger("tailgate").warning(pooling.warning(kind, self.pooled[key]))
        state.large_keys = sorted({*state.large_keys, *self.large_keys})[:_MOST_LARGE_KEYS]
        for key in self.key_values.keys() & state.keys:
            state.key_values[key] = sorted({*state.key_values.get(key, ()), *self.key_values[key]})
            if len(state.key_values[key]) > MOST_VALUES:
                warn_of_varied(key)
                del state.key_values[key]
                state.keys.remove(key)
                state.too_varied.append(key)


Task = Callable[[], Change]


def rollups_entry(
    objects: Objects, rows: pl.DataFrame, first: int, last: int, arrived: float
) -> Sequence[Entry]:
    if not (file := parquet.write(objects, ROLLUPS, rows)):
        return []
    minute = pl.col("minute").dt.epoch("us")
    low, high, expired = rows.select(
        low=minute.min(), high=minute.max(), expired=minute.filter("expired").min()
    ).row(0)
    return [Entry(Kind.ROLLUPS, (file,), first, last, low, high, arrived, expired_low=expired)]

"""Lets a command write to a store, directly or through the server that has it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

import duckdb
import polars as pl

from tailgate_budgets import Budgets, Rule, TailgateError, load
from tailgate_collector.pipeline.dropping import without_attributes
from tailgate_collector.pipeline.ingest import Ingest
from tailgate_collector.pipeline.writer import Writer, WriteResult
from tailgate_sql.files import LakeUrl, Location, Presence
from tailgate_sql.query import Client, RemoteClient
from tailgate_sql.store import Store


class AnyWriter(Protocol):
    """The part of `Writer` that commands use."""

    @property
    def client(self) -> Client: ...

    @property
    def has_server(self) -> bool: ...

    def write(self, spans: pl.DataFrame) -> WriteResult: ...

    def use_rules(self, rules: Sequence[Rule], *, force: bool = False) -> None: ...

    def rebuild_some(self) -> float | None: ...


class ServerWriter:
    has_server = True

    def __init__(self, server: Presence, dropped: Sequence[str] = ()) -> None:
        self._dropped = dropped
        self.client = RemoteClient(server)

    def write(self, spans: pl.DataFrame) -> WriteResult:
        body = without_attributes(spans, self._dropped).write_ipc_stream(None).getvalue()
        landed = WriteResult(**self.client.post("/api/import", content=body).json())
        landed.warn()
        return landed

    def back_up(self, target: Path) -> int:
        reply = self.client.post("/api/backup", json={"file": str(target)}, timeout=None)
        return int(reply.json()["spans"])

    def use_rules(self, rules: Sequence[Rule], *, force: bool = False) -> None:
        if force:  # otherwise the server follows its own budgets file
            self.client.post("/api/rebuild", json={"rules": [rule.model_dump() for rule in rules]})

    def rebuild_some(self) -> float | None:
        done: float | None = self.client.post("/api/rebuild", json={}).json()["done"]
        return done


@contextmanager
def open_writer(path: Location, budgets: Budgets | None = None) -> Iterator[AnyWriter]:
    """What is written loses the `drop_attributes` of `budgets`, or else of the usual file."""
    in_force = budgets or _usual_budgets()
    if isinstance(path, LakeUrl):
        from tailgate_cluster import writing  # an extra

        with writing.open_writer(path, in_force) as lake_writer:
            yield lake_writer
        return
    found = Store.open(path)
    if isinstance(found, Presence):
        yield ServerWriter(found, in_force.drop_attributes)
        return
    try:
        with closing(found):
            writer = Writer(found)
            Ingest(writer, lambda: in_force).recover()
            yield writer
    except (duckdb.OperationalError, duckdb.FatalException) as error:
        cause = str(error).splitlines()[0]
        raise TailgateError(
            f"cannot write {path}: {cause}; mend that and run this again"
        ) from error


def _usual_budgets() -> Budgets:
    with suppress(TailgateError):  # a command that depends on the file has said so already
        return load(None)
    return Budgets()


def in_batches(tables: Iterable[pl.DataFrame], least: int) -> Iterator[pl.DataFrame]:
    """A write has a fixed cost, so small tables share one."""
    waiting: list[pl.DataFrame] = []
    for spans in tables:
        waiting.append(spans)
        if sum(map(len, waiting)) >= least:
            yield pl.concat(waiting)
            waiting = []
    if waiting:
        yield pl.concat(waiting)

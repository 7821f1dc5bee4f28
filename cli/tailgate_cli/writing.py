"""Lets a command write to a store, directly or through the server that has it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import polars as pl

from tailgate_budgets import Budgets, Rule, TailgateError
from tailgate_cli.output.terminal import progress_bar
from tailgate_collector.ingest import Ingest
from tailgate_collector.writer import Landed, Writer
from tailgate_sql.presence import Presence
from tailgate_sql.remote import RemoteClient
from tailgate_sql.store import Store


class ServerWriter:
    """The part of `Writer` that commands use, carried out by a server."""

    def __init__(self, server: Presence) -> None:
        self.client = RemoteClient(server)

    def write(self, spans: pl.DataFrame) -> Landed:
        body = spans.write_ipc_stream(None).getvalue()
        return Landed(**self.client.post("/api/import", content=body).json())

    def use_rules(self, rules: Sequence[Rule], *, force: bool = False) -> None:
        if force:  # otherwise the server follows its own budgets file
            self.client.post("/api/rebuild", json={"rules": [rule.model_dump() for rule in rules]})

    def rebuild_some(self) -> float | None:
        done: float | None = self.client.post("/api/rebuild", json={}).json()["done"]
        return done


@contextmanager
def open_writer(path: Path) -> Iterator[Writer | ServerWriter]:
    found = Store.open(path)
    if isinstance(found, Presence):
        yield ServerWriter(found)
        return
    try:
        with closing(found):
            writer = Writer(found)
            Ingest(writer, Budgets).recover()
            yield writer
    except (duckdb.OperationalError, duckdb.FatalException) as error:
        cause = str(error).splitlines()[0]
        raise TailgateError(
            f"cannot write {path}: {cause}; mend that and run this again"
        ) from error


def finish_rebuild(writer: Writer | ServerWriter) -> None:
    if (done := writer.rebuild_some()) is None:
        return
    with progress_bar() as progress:
        task = progress.add_task("Rebuilding steps", total=1)
        while done is not None:
            progress.update(task, completed=done)
            done = writer.rebuild_some()

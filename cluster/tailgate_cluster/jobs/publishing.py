"""Brings each table's own Delta log in step with the catalog, and deletes unused files."""

import threading
from datetime import timedelta
from functools import cache

import polars as pl

from tailgate_cluster.lake import File, Snapshot, objects_at, parquet
from tailgate_cluster.lake.delta import Log


@cache
def _log_of(url: str, table: str) -> tuple[Log, threading.Lock]:
    return Log(objects_at(url), table), threading.Lock()


def publish(snapshot: Snapshot, table: str) -> None:
    """Its application transaction is the catalog's version, so a repeat or a late try is void."""
    log, lock = _log_of(snapshot.url, table)
    files = snapshot.files.filter(table=table).drop("first", "last")
    with lock:
        while log.load(parquet.stored_schema(table)) and log.reached < snapshot.version:
            listed = log.names()
            added = files.filter(~pl.col("name").is_in(list(listed))).rows(named=True)
            removed = sorted(listed.difference(files["name"]))
            if not (added or removed):
                return
            if log.commit([File(**row) for row in added], removed, snapshot.version):
                return


def vacuum(snapshot: Snapshot, table: str, grace: timedelta) -> int:
    if table in parquet.tables():
        publish(snapshot, table)  # or files that only the catalog has would pass for unused
    log, lock = _log_of(snapshot.url, table)
    with lock:
        return log.vacuum(grace) if log.load() else 0

"""A small Delta table that is replaced whole, by whoever read the latest version."""

import io
import threading
from dataclasses import dataclass

import polars as pl

from tailgate_cluster.lake import parquet
from tailgate_cluster.lake.delta import Log
from tailgate_cluster.lake.entries import File
from tailgate_cluster.lake.objects import Objects

_NOTE = "tailgate.state"


@dataclass(frozen=True)
class Version:
    number: int
    file: str | None
    rows: pl.DataFrame
    note: str = "{}"  # JSON, kept in the file's footer


class VersionedTable:
    def __init__(self, objects: Objects, name: str, schema: pl.Schema) -> None:
        self.objects, self._name, self._empty = objects, name, schema.to_frame()
        self._log = Log(objects, name)
        self._latest = Version(-1, None, self._empty)
        self._lock = threading.RLock()
        self.identity = ""  # which a table that is made again at the same place does not share

    def latest(self, *, create: bool = False) -> Version | None:
        with self._lock:
            schema = self._empty.to_arrow(compat_level=pl.CompatLevel.oldest()).schema
            if not self._log.load(schema if create else None):
                return None
            if (self._log.identity, self._log.version) != (self.identity, self._latest.number):
                self._latest = self.read(self._log.version, next(iter(self._log.names()), None))
                self.identity = self._log.identity
            return self._latest

    def read(self, number: int, file: str | None) -> Version:
        if file is None:
            return Version(number, None, self._empty)
        data = bytes(self.objects.get(f"{self._name}/{file}"))
        return Version(number, file, pl.read_parquet(data), pl.read_parquet_metadata(data)[_NOTE])

    def replace(self, was: Version, rows: pl.DataFrame, note: str) -> Version | None:
        """None if `was` is no longer the latest."""
        rows.write_parquet(data := io.BytesIO(), metadata={_NOTE: note}, statistics=False)
        file = File(self._name, parquet.new_name(), data.tell(), len(rows))
        self.objects.put(file.path, data.getvalue())
        with self._lock:
            now = self.latest()
            if not now or (now.number, now.file) != (was.number, was.file):
                return None
            if not self._log.commit([file], [*filter(None, [was.file])], was.number + 1):
                return None
            self._latest = Version(was.number + 1, file.name, rows, note)
            return self._latest

"""Delta logs for files that are written already. Every commit is delta-rs's."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from tailgate_budgets import TailgateError
from tailgate_cluster.lake.entries import File
from tailgate_cluster.lake.objects import Objects

FORMAT = 1
GRACE = timedelta(hours=1)  # for which a file that is no longer used can still be read

_FORMAT_KEY = "tailgate.format"
_APPLICATION = "tailgate"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SETTINGS = {
    _FORMAT_KEY: str(FORMAT),
    "delta.checkpointInterval": "20",
    "delta.logRetentionDuration": "interval 1 hour",
    "delta.deletedFileRetentionDuration": "interval 1 hour",
}


class Log:
    """One table's. Callers take turns."""

    def __init__(self, objects: Objects, table: str) -> None:
        self.objects, self.table = objects, table
        self._url = f"{objects.url}/{table}"
        self._delta: DeltaTable | None = None

    def load(self, schema: pa.Schema | None = None) -> bool:
        """The latest version. With `schema`, a missing table is created. Say if there is one."""
        with self.objects.errors("read"):
            known, self._delta = self._delta, None
            if known:
                known.update_incremental()
            self._delta = known or self._open() or (schema and self._create(schema))
        return self._delta is not None

    def _open(self) -> DeltaTable | None:
        if self.objects.folder and not (self.objects.folder / self.table).is_dir():
            return None
        try:
            delta = DeltaTable(self._url, storage_options=self.objects.options)
        except TableNotFoundError:
            return None
        written = delta.metadata().configuration.get(_FORMAT_KEY, "")
        if not written.isdigit():
            raise TailgateError(f"{self._url} is no table of Tailgate's; name another --lake")
        if int(written) > FORMAT:
            raise TailgateError(
                f"{self.objects.url} has lake format {written}, from a newer Tailgate; this one "
                f"reads format {FORMAT}, so upgrade it"
            )
        return delta

    def _create(self, schema: pa.Schema) -> DeltaTable | None:
        try:
            DeltaTable.create(
                self._url,
                schema,
                configuration=_SETTINGS,
                storage_options=self.objects.options,
                commit_properties=CommitProperties(max_commit_retries=0),
                raise_if_key_not_exists=False,
            )
        except (DeltaError, FileExistsError):
            if not self._open():  # or another process was quicker
                raise
        self.objects.sync(f"{self.table}/_delta_log/{0:020}.json")
        return self._open()

    @property
    def _loaded(self) -> DeltaTable:
        assert self._delta
        return self._delta

    @property
    def identity(self) -> str:
        return str(self._loaded.metadata().id)

    @property
    def version(self) -> int:
        return self._loaded.version()

    @property
    def reached(self) -> int:
        """What the last commit gave as `reaching`."""
        with self.objects.errors("read"):
            return self._loaded.transaction_version(_APPLICATION) or 0

    def names(self) -> set[str]:
        return {uri.rpartition("/")[2] for uri in self._loaded.file_uris()}

    def commit(self, added: Sequence[File], removed: Sequence[str], reaching: int) -> bool:
        """As the version after the one that was loaded. False if another writer made that."""
        now, version = round(time.time() * 1000), self.version + 1
        actions: list[AddAction | RemoveAction] = [
            *(AddAction(f.name, f.bytes, {}, now, True, _statistics(f)) for f in added),
            *(RemoveAction(name, True, now, partition_values={}) for name in removed),
        ]
        once = CommitProperties(
            max_commit_retries=0, app_transactions=[Transaction(_APPLICATION, reaching)]
        )
        with self.objects.errors("write to"), suppress(CommitFailedError):
            self._loaded.create_write_transaction(
                actions, "append", self._loaded.schema(), commit_properties=once
            )
            self.objects.sync(f"{self.table}/_delta_log/{version:020}.json")
            return True
        return False

    def vacuum(self, grace: timedelta = GRACE) -> int:
        """Delete files that no version has used for so long. Returns how many."""
        with self.objects.errors("list"):
            # Not deleted by delta-rs, whose own commits would make other writers start again.
            unused = self._loaded.vacuum(
                grace // timedelta(hours=1), enforce_retention_duration=False, full=True
            )
        self.objects.delete([f"{self.table}/{name.rpartition('/')[2]}" for name in unused])
        return len(unused)


def _statistics(file: File) -> str:
    """By which other readers skip files."""
    known: dict[str, object] = {"numRecords": file.rows}
    if file.earliest is not None and file.latest is not None:
        for key, ms in (
            ("minValues", file.earliest // 1000),
            ("maxValues", file.latest // 1000 + 1),
        ):
            known[key] = {
                "started_at": f"{_EPOCH + timedelta(milliseconds=ms):%FT%T.%f}"[:-3] + "Z"
            }
    return json.dumps(known)

"""Stores what an earlier collector left in the journal, even if some of it kills the process.

A segment is first stored whole. If the process dies meanwhile, the next begins with one record
and takes ever longer runs, since a commit for each record would take minutes.
The segment's name says how far that has come, as `NAME.RECORD.DEATHS.log`, because a file can
be renamed on a full disk.

A process that is killed from outside soon after every start also dies on the same record each
time. So such a record is only a suspect, until a collector that has stayed alive dies on it too.
"""

from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from tailgate_collector.pipeline import deliveries, journal
from tailgate_collector.pipeline.flush import FAULTS, Flusher, first_line
from tailgate_collector.pipeline.queue import Pending

MAX_DEATHS = 2  # in a row, each while this one record was being stored

_GROWTH = 8
_SUSPECT, _RETRYING = ".suspect", ".trial"  # the suffixes are on disk


class Recovery:
    """Each public method may be called again after it has raised."""

    def __init__(self, log: journal.Journal, flusher: Flusher) -> None:
        self._segments = log.left_over
        self._folder = log.folder
        self._flusher = flusher

    def replay(self) -> None:
        while self._segments:
            segment = self._segments[0]
            _, *progress = segment.stem.split(".")
            if progress:
                self._in_runs(*map(int, progress))
            else:
                self._attempt(journal.records(self._mark(0, 0)), segment)
            self._segments[0].unlink()
            del self._segments[0]

    def _in_runs(self, index: int, deaths: int) -> None:
        records, size = list(journal.records(self._segments[0])), 1
        while index < len(records):
            if deaths >= MAX_DEATHS:
                suspect = self._segments[0].with_name(uuid4().hex + _SUSPECT)
                journal.keep(suspect, *records[index])
            else:
                before = self._mark(index, deaths)
                if size == 1:  # a death among several is nobody's
                    self._mark(index, deaths + 1)
                self._attempt(records[index : index + size], before)
            index, size, deaths = index + size, size * _GROWTH, 0

    def _attempt(self, records: Iterable[tuple[int, bytes]], name_if_alive: Path) -> None:
        try:
            self._store(records)
        except BaseException:
            self._segments[0] = self._segments[0].replace(name_if_alive)
            raise

    def _mark(self, record: int, deaths: int) -> Path:
        segment = self._segments[0]
        name = f"{segment.name.partition('.')[0]}.{record}.{deaths}.log"
        self._segments[0] = segment.replace(segment.with_name(name))
        return self._segments[0]

    def retry_suspects(self) -> None:
        for retrying in sorted(self._folder.glob(f"*{_RETRYING}")):
            for record in journal.records(retrying):
                self._flusher.set_aside(*record, "the collector died on them again and again")
            retrying.unlink()
        for suspect in sorted(self._folder.glob(f"*{_SUSPECT}")):
            retrying = suspect.replace(suspect.with_suffix(_RETRYING))
            try:
                self._store(journal.records(retrying))
            except BaseException:
                retrying.replace(suspect)
                raise
            retrying.unlink()

    def _store(self, records: Iterable[tuple[int, bytes]]) -> None:
        pending = Pending()
        for record in records:
            try:
                pending.deliveries.append(deliveries.from_record(*record))
            except FAULTS as error:
                self._flusher.set_aside(*record, first_line(error))
        self._flusher.flush(pending)

"""Stores what an earlier collector left in the journal, even if some of it kills the process.

A segment is first stored whole. If the process dies meanwhile, the next begins with one record
and takes ever longer runs, since a commit for each record would take minutes.
The segment's name says how far that has come, as `NUMBER.RECORD.DEATHS.log`, because a file can
be renamed on a full disk.

A process that is killed from outside soon after every start also dies on the same record each
time. So such a record is only a suspect, until a collector that has stayed alive dies on it too.
"""

from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from tailgate_collector.pipeline import deliveries, journal
from tailgate_collector.pipeline.inbox import Load
from tailgate_collector.pipeline.landing import FAULTS, Lander, first_line

MAX_DEATHS = 2  # in a row, each while this one record was being stored

_GROWTH = 8
_SUSPECT, _ON_TRIAL = ".suspect", ".trial"


class Recovery:
    def __init__(self, segments: list[Path], lander: Lander) -> None:
        self._segments = segments
        self._lander = lander

    def run(self) -> None:
        """May be called again after it has raised."""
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
            _store(records, self._lander)
        except BaseException:
            self._segments[0] = self._segments[0].replace(name_if_alive)
            raise

    def _mark(self, record: int, deaths: int) -> Path:
        segment = self._segments[0]
        name = f"{journal.number_of(segment):012}.{record}.{deaths}.log"
        self._segments[0] = segment.replace(segment.with_name(name))
        return self._segments[0]


def try_suspects(folder: Path, lander: Lander) -> None:
    """May be called again after it has raised."""
    for trial in sorted(folder.glob(f"*{_ON_TRIAL}")):
        for record in journal.records(trial):
            lander.set_aside(*record, "the collector died on them again and again")
        trial.unlink()
    for suspect in sorted(folder.glob(f"*{_SUSPECT}")):
        trial = suspect.replace(suspect.with_suffix(_ON_TRIAL))
        try:
            _store(journal.records(trial), lander)
        except BaseException:
            trial.replace(suspect)
            raise
        trial.unlink()


def _store(records: Iterable[tuple[int, bytes]], lander: Lander) -> None:
    load = Load()
    for record in records:
        try:
            load.deliveries.append(deliveries.from_record(*record))
        except FAULTS as error:
            lander.set_aside(*record, first_line(error))
    lander.land(load)

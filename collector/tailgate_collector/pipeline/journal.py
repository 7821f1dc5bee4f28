"""An append-only log that makes a request durable far sooner than a DuckDB commit would.

Storing is idempotent, so recovery simply stores again whatever segments are left.
A segment is named `NUMBER-POSITION.log`, where the position counts the spans journaled before it.
"""

import os
import re
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from tailgate_sql.files import journal_folder, journal_segments
from tailgate_sql.files.ledger import JOURNALED, Ledger

DAMAGED = 0  # in place of the encoding of a record that fails its checksum

_HEADER = struct.Struct("<IIB")  # the payload's length and CRC-32, and its encoding
_sync = getattr(os, "fdatasync", os.fsync)


class _Segment:
    """An open file. One sync covers every record written before it, so senders share syncs."""

    def __init__(self, path: Path) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._descriptor = os.open(path, flags, 0o600)
        self._written = self._synced = 0
        self._syncing = threading.Lock()
        self.fault: OSError | None = None  # kept, as the kernel reports a failed sync only once

    def write(self, record: bytes) -> int:
        rest = memoryview(record)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
        self._written += 1
        return self._written

    def sync(self, through: int) -> None:
        with self._syncing:
            if self._synced < through and not self.fault:
                written = self._written
                try:
                    _sync(self._descriptor)
                    self._synced = written
                except OSError as error:
                    self.fault = error
            if self.fault and self._synced < through:
                raise OSError(self.fault.errno, self.fault.strerror)

    def close(self) -> None:
        with suppress(OSError):  # those who wait for it are told
            self.sync(self._written)
        with suppress(OSError):
            os.close(self._descriptor)


class Journal:
    """Callers take turns."""

    def __init__(self, store: Path, position: int = 0) -> None:
        self.ledger = Ledger(store)
        self.position = max(position, self.ledger.totals[JOURNALED])
        self.folder = journal_folder(store)
        self.left_over = journal_segments(store)
        self._number = max((number_of(segment) for segment in self.left_over), default=0)
        self._segment: _Segment | None = None
        self._unsealed: list[Path] = []

    def append(self, encoding: int, payload: bytes, spans: int = 0) -> Callable[[], None]:
        """The result, called out of turn, waits for the disk. Either may raise OSError."""
        if self._segment and self._segment.fault:
            self._close_segment()
        try:
            segment = self._segment or self._open_segment()
            record = segment.write(frame(encoding, payload))
        except OSError:
            self._close_segment()  # nothing may follow a torn record
            raise
        self.position += spans
        return partial(self._sync, segment, record, self.position)

    def _sync(self, segment: _Segment, record: int, position: int) -> None:
        segment.sync(record)
        self.ledger.reach(JOURNALED, position)

    def seal(self) -> list[Path]:
        """Start a new segment, and return those written since the last call."""
        self._close_segment()
        sealed, self._unsealed = self._unsealed, []
        return sealed

    def close(self) -> None:
        self._close_segment()
        with suppress(OSError):  # it is kept unless it is empty
            self.folder.rmdir()

    def _open_segment(self) -> _Segment:
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700)
            sync_path(self.folder.parent)
        self._number += 1
        path = self.folder / f"{self._number:012}-{self.position}.log"
        self._segment = _Segment(path)
        self._unsealed.append(path)
        sync_path(self.folder)
        return self._segment

    def _close_segment(self) -> None:
        segment, self._segment = self._segment, None
        if segment:
            segment.close()


def number_of(segment: Path) -> int:
    return int(re.split("[-.]", segment.name)[0])


def position_of(segment: Path) -> int | None:
    """None for one of format 1, or one that was set aside."""
    position = segment.name.partition(".")[0].partition("-")[2]
    return int(position) if position.isdigit() else None


def keep(path: Path, encoding: int, payload: bytes) -> None:
    """Write one record durably, as a segment of its own."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(frame(encoding, payload))
        file.flush()
        _sync(file.fileno())
    sync_path(path.parent)


def frame(encoding: int, payload: bytes) -> bytes:
    return _HEADER.pack(len(payload), zlib.crc32(payload), encoding) + payload


def records(segment: Path) -> Iterator[tuple[int, bytes]]:
    """Each whole record. A torn one ends its segment; the ledger says if it was acknowledged."""
    with segment.open("rb") as file:
        yield from records_in(file, segment.stat().st_size)


def records_in(file: BinaryIO, size: int) -> Iterator[tuple[int, bytes]]:
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        length, checksum, encoding = _HEADER.unpack(header)
        payload = file.read(min(length, size))
        if not payload or len(payload) < length:
            return
        yield encoding if zlib.crc32(payload) == checksum else DAMAGED, payload


def sync_path(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

"""An append-only log that makes a request durable far sooner than a DuckDB commit would.

Storing is idempotent, so recovery simply stores again whatever segments are left.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tailgate_sql.journal_folder import journal_folder, journal_segments

DAMAGED = 0  # in place of the encoding of a record that fails its checksum

_HEADER = struct.Struct("<IIB")  # the payload's length and CRC-32, and its encoding
_sync = getattr(os, "fdatasync", os.fsync)


class Journal:
    """Callers take turns."""

    def __init__(self, store: Path) -> None:
        self.folder = journal_folder(store)
        self.left_over = journal_segments(store)
        self._number = max((number_of(segment) for segment in self.left_over), default=0)
        self._descriptor: int | None = None
        self._unsealed: list[Path] = []

    def append(self, encoding: int, payload: bytes) -> None:
        """Return once the record is on disk, or raise OSError."""
        try:
            descriptor = self._open_segment() if self._descriptor is None else self._descriptor
            record = memoryview(frame(encoding, payload))
            while record:
                record = record[os.write(descriptor, record) :]
            _sync(descriptor)
        except OSError:
            self._close_segment()  # nothing may follow a torn record
            raise

    def seal(self) -> list[Path]:
        """Start a new segment, and return those written since the last call."""
        self._close_segment()
        sealed, self._unsealed = self._unsealed, []
        return sealed

    def close(self) -> None:
        self._close_segment()
        with suppress(OSError):  # it is kept unless it is empty
            self.folder.rmdir()

    def _open_segment(self) -> int:
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700)
            _sync_folder(self.folder.parent)
        self._number += 1
        segment = self.folder / f"{self._number:012}.log"
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._descriptor = os.open(segment, flags, 0o600)
        self._unsealed.append(segment)
        _sync_folder(self.folder)
        return self._descriptor

    def _close_segment(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)


def number_of(segment: Path) -> int:
    return int(segment.name.partition(".")[0])


def keep(path: Path, encoding: int, payload: bytes) -> None:
    """Write one record durably, as a segment of its own."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(frame(encoding, payload))
        file.flush()
        _sync(file.fileno())
    _sync_folder(path.parent)


def frame(encoding: int, payload: bytes) -> bytes:
    return _HEADER.pack(len(payload), zlib.crc32(payload), encoding) + payload


def records(segment: Path) -> Iterator[tuple[int, bytes]]:
    """Each whole record. A torn one was never acknowledged, and ends its segment."""
    with segment.open("rb") as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            length, checksum, encoding = _HEADER.unpack(header)
            payload = file.read(min(length, segment.stat().st_size))
            if not payload or len(payload) < length:
                return
            yield encoding if zlib.crc32(payload) == checksum else DAMAGED, payload


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

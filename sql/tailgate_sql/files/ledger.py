"""A server's count of the spans that it has acknowledged, kept apart from the journal and the log.

It is written after they are synced and is not synced itself, so it may lag but is never ahead. If
the store and its journal hold fewer, they were damaged. A clean shutdown removes it.
"""

import os
import struct
import threading
import zlib
from contextlib import suppress
from pathlib import Path

# The store's counters of the same two totals.
JOURNALED, IMPORTED = "last journaled", "last imported"

_TOTALS = struct.Struct("<QQ")


def _file(store: Path) -> Path:
    store = store.resolve()
    return store.with_name(store.name + ".acknowledged")


def _checked(totals: bytes) -> bytes:
    return totals + zlib.crc32(totals).to_bytes(4)


def read(store: Path) -> dict[str, int]:
    """Zeros if there is none, or if it is itself damaged."""
    totals: tuple[int, ...] = 0, 0
    with suppress(OSError, struct.error):
        if (saved := _file(store).read_bytes()) == _checked(saved[: _TOTALS.size]):
            totals = _TOTALS.unpack_from(saved)
    return dict(zip((JOURNALED, IMPORTED), totals, strict=True))


def remove(store: Path) -> None:
    _file(store).unlink(missing_ok=True)


class Ledger:
    def __init__(self, store: Path) -> None:
        self.totals = read(store)
        self._path = _file(store)
        self._lock = threading.Lock()

    def reach(self, name: str, total: int) -> None:
        """A failure here must not refuse spans that are safe."""
        with self._lock, suppress(OSError):
            if total > self.totals[name]:
                self.totals[name] = total
                descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
                with os.fdopen(descriptor, "wb", buffering=0) as file:
                    file.write(_checked(_TOTALS.pack(*self.totals.values())))

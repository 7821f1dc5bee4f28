"""A little disk space set aside, so that a server can start when the disk is full."""

import os
from contextlib import suppress
from pathlib import Path

_BYTES = 64 * 1024


def _file(store: Path) -> Path:
    store = store.resolve()
    return store.with_name(store.name + ".reserve")


def keep(store: Path) -> None:
    with suppress(OSError), _file(store).open("ab", buffering=0) as file:
        file.write(os.urandom(max(_BYTES - file.tell(), 0)))  # zeros might be compressed away


def release(store: Path) -> None:
    _file(store).unlink(missing_ok=True)

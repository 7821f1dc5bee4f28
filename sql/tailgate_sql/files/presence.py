"""The note beside a store that says which process is writing it, and where that one listens."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Presence:
    pid: int
    url: str | None = None  # of the query API; None while a command has the store to itself
    token: str | None = None
    certificate: str | None = None  # the file to trust when `url` is https


def _note(store: Path) -> Path:
    store = store.resolve()
    return store.with_name(store.name + ".writer")


def announce(store: Path, presence: Presence) -> None:
    draft = _note(store).with_suffix(".writer-draft")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with os.fdopen(descriptor, "w") as file:
        json.dump(asdict(presence), file)
    draft.replace(_note(store))


def withdraw(store: Path) -> None:
    _note(store).unlink(missing_ok=True)


def writer_of(store: Path) -> Presence | None:
    """A killed writer leaves its note behind, so trust this only while the store is locked."""
    try:
        return Presence(**json.loads(_note(store).read_text()))
    except (OSError, ValueError, TypeError):
        return None

"""Tells from DuckDB's error which of a store's files is damaged, and what to do about it."""

import re
from pathlib import Path

_OF_LOG = re.compile(r"\bWAL\b")
_OF_STORE = re.compile(r"(?i)corrupt|checksum|could not read enough bytes|serialization error")
_OF_HEADER = "not a valid DuckDB database"


def steps_to_recover(error: str, path: Path | None = None) -> str | None:
    """None if the error is not of damage."""
    name = path.name if path else "STORE"
    if _OF_LOG.search(error):
        return (
            f"its log is damaged. To recover: 1. Copy {name} and the files beside it to a safe "
            f"place. 2. Move {name}.wal away; it holds only the latest writes. 3. Run `tailgate "
            "serve` or `tailgate rebuild`, which stores the journal and counts any lost spans"
        )
    restore = (
        f"1. Stop its server. 2. Move {name} and {name}.wal away, but leave {name}.journal. "
        "3. Put the latest `tailgate backup` in its place, or nothing to start empty. 4. Run "
        "`tailgate serve`, and `tailgate import` any exports or trace files that you have"
    )
    if _OF_HEADER in error:
        return f"if it is no Tailgate store, check --db. If it is, it is damaged: {restore}"
    return f"the store is damaged. To recover: {restore}" if _OF_STORE.search(error) else None

"""Where a store's collector keeps what it has acknowledged but not yet stored."""

from pathlib import Path


def journal_folder(store: Path) -> Path:
    store = store.resolve()
    return store.with_name(store.name + ".journal")


def journal_segments(store: Path) -> list[Path]:
    return sorted(journal_folder(store).glob("*.log"))

"""Where a stream came from, and what its reader has to say about it."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Origin:
    path: Path | None = None  # None for standard input
    notes: list[str] = field(default_factory=list)
    releases: set[str] = field(default_factory=set)  # those named after the file

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

"""Where a stream came from, and what its reader has to say about it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tailgate_collector.files.pages import Pages


@dataclass
class Origin:
    path: Path | None = None  # None for standard input
    notes: list[str] = field(default_factory=list)
    releases: set[str] = field(default_factory=set)  # those named after the file
    # Shared by the files of one import, whose caller then runs `join_pages`.
    pages: Pages | None = None
    is_page: bool = False  # of an API's answer, so a trace may go on in another file
    lacks_arrivals: bool = False  # so its requests were laid end to end
    counts: Counter[str] = field(default_factory=Counter)  # each becomes a note

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

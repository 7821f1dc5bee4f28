"""Files of JSON documents: one, one to a line, or one after another."""

from collections.abc import Iterable, Iterator
from typing import Any

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.files.chunks import UnknownFormat
from tailgate_collector.files.documents import Documents
from tailgate_collector.files.formats import FORMATS
from tailgate_collector.files.json_cursor import JsonCursor
from tailgate_collector.files.json_pieces import merged, pieces
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.source import Damaged, Source
from tailgate_collector.span_table import Decoded

_SPLITS = merged(*(known.splits for known in FORMATS))
_MAX_FAULTS = 1000  # each costs a scan of the window


def read(sources: Iterable[Source], origin: Origin) -> Iterator[Decoded]:
    """Reads on past damage, from the next line that opens a document, and raises at the end."""
    reader = _Reader(origin)
    try:
        for source in sources:
            yield from reader.read(JsonCursor(source))
            if reader.stopped_at:
                break
    except Damaged as damage:
        reader.note(str(damage))
    yield from reader.documents.finish()
    if not reader.documents.recognised and not reader.broken:
        raise UnknownFormat(reader.documents.only_summary)
    if reader.faults:
        raise Damaged(reader.summary())


class _Reader:
    def __init__(self, origin: Origin) -> None:
        self.documents = Documents(origin)
        self.broken = False
        self.faults = 0
        self.first_fault = ""
        self.stopped_at = ""

    def read(self, cursor: JsonCursor) -> Iterator[Decoded]:
        while cursor.begin_document():
            start, is_json = cursor.position, cursor.opens_objects()
            try:
                for piece in pieces(cursor, _SPLITS):
                    self._add(piece, cursor)
                    yield from self.documents.full_chunk()
            except Damaged as damage:
                self.broken |= is_json
                self.note(str(damage))
                cursor.skip_to_document(after=start)
            if self.faults >= _MAX_FAULTS:
                self.stopped_at = cursor.where()
                return

    def summary(self) -> str:
        others = f" (the first of {self.faults:,} faults)" if self.faults > 1 else ""
        stopped = f", and reading stopped at {self.stopped_at}" if self.stopped_at else ""
        return self.first_fault + others + stopped

    def note(self, fault: str) -> None:
        self.first_fault = self.first_fault or fault
        self.faults += 1

    def _add(self, piece: Any, cursor: JsonCursor) -> None:
        for document in _documents(piece):
            try:
                self.documents.add(document)
            except DecodeError as error:
                self.note(self.first_fault or f"what ends at {cursor.where()} is {error}")


def _documents(piece: Any) -> Iterator[Any]:
    pending = [piece]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(reversed(value))
        else:
            yield value

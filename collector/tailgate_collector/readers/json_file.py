"""Files of JSON documents: one, one to a line, or one after another."""

from collections.abc import Iterable, Iterator
from typing import Any

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.rows import Rows
from tailgate_collector.readers import jaeger, otlp_json
from tailgate_collector.readers.chunks import CHUNK_BYTES, CHUNK_SPANS, UnknownFormat
from tailgate_collector.readers.json_cursor import JsonCursor
from tailgate_collector.readers.json_pieces import pieces
from tailgate_collector.readers.source import Damaged, Source
from tailgate_collector.span_table import Decoded

FORMATS = (otlp_json.FORMAT, jaeger.FORMAT)

_SPLITS = {key: split for known in FORMATS for key, split in known.splits.items()}
# The Collector's file exporter can write these between the traces.
_OTHER_SIGNALS = {"resourceMetrics", "resourceLogs", "resource_metrics", "resource_logs"}
_MAX_FAULTS = 1000  # each costs a scan of the window


def read(sources: Iterable[Source]) -> Iterator[Decoded]:
    """Reads on past damage, from the next line that opens a document, and raises at the end."""
    reader = _Reader()
    try:
        for source in sources:
            yield from reader.read(JsonCursor(source))
            if reader.stopped_at:
                break
    except Damaged as damage:
        reader.note(str(damage))
    yield reader.rows.take()
    if not reader.recognised and not reader.broken:
        raise UnknownFormat
    if reader.faults:
        raise Damaged(reader.summary())


class _Reader:
    def __init__(self) -> None:
        self.rows = Rows()
        self.recognised = False
        self.broken = False
        self.faults = 0
        self.first_fault = ""
        self.stopped_at = ""

    def read(self, cursor: JsonCursor) -> Iterator[Decoded]:
        while opener := cursor.begin_document():
            start = cursor.position
            try:
                for piece in pieces(cursor, _SPLITS):
                    self._add(piece, cursor)
                    if len(self.rows) >= CHUNK_SPANS or self.rows.text_size >= CHUNK_BYTES:
                        yield self.rows.take()
            except Damaged as damage:
                self.broken |= opener in "{["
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
                self._add_document(document)
            except DecodeError as error:
                self.note(self.first_fault or f"what ends at {cursor.where()} is {error}")

    def _add_document(self, document: Any) -> None:
        if isinstance(document, dict):
            for known in FORMATS:
                if known.matches(document):
                    self.recognised = True
                    known.add(document, self.rows)
                    return
            if document.keys() <= _OTHER_SIGNALS:
                return
        raise DecodeError("not a trace")


def _documents(piece: Any) -> Iterator[Any]:
    pending = [piece]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(reversed(value))
        else:
            yield value

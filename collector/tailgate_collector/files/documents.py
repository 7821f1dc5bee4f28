"""Hands each object of a file to its format, be it JSON, a table's row or a span in a log."""

from collections.abc import Iterator
from typing import Any

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.rows import Json, Rows
from tailgate_collector.files import pages
from tailgate_collector.files.chunks import CHUNK_BYTES, CHUNK_SPANS
from tailgate_collector.files.formats import FORMATS
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.origin import Origin
from tailgate_collector.span_table import Decoded

# The Collector's file exporter can write these between the traces.
_OTHER_SIGNALS = {"resourceMetrics", "resourceLogs", "resource_metrics", "resource_logs"}


class Documents:
    def __init__(self, origin: Origin) -> None:
        self.rows = Rows()
        self.only_summary = ""
        self.recognised = False
        self._origin = origin
        self._formats = [known(self.rows, origin) for known in FORMATS]

    def format_of(self, document: Json) -> JsonFormat | None:
        for known in self._formats:
            if known.matches(document):
                return known
        return None

    def add(self, document: Any) -> None:
        """Raises `DecodeError` if no format can read it."""
        if not isinstance(document, dict):
            raise DecodeError("not a trace")
        if known := self.format_of(document):
            if summary := known.summary(document):
                self.only_summary = summary
                raise DecodeError(summary)
            self.recognised = True
            known.add(document)
        elif document.keys() <= _OTHER_SIGNALS:
            return
        elif pages.is_empty_page(document):
            self.recognised = True
        else:
            raise DecodeError("not a trace")
        if pages.is_page(document):
            self._origin.is_page = True
            if self._origin.pages:
                self._origin.pages.add(document)

    def full_chunk(self) -> Iterator[Decoded]:
        if len(self.rows) >= CHUNK_SPANS or self.rows.text_size >= CHUNK_BYTES:
            yield self.rows.take()

    def finish(self) -> Iterator[Decoded]:
        for known in self._formats:
            for _ in known.finish():
                yield from self.full_chunk()
        self._origin.notes += (f"{what}: {n:,}." for what, n in self._origin.counts.items())
        yield self.rows.take()

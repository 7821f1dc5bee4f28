"""Trace files in, the span table out. Compression and format are detected from the content."""

from tailgate_collector.readers.detect import NotTraces, read
from tailgate_collector.readers.origin import Origin

__all__ = ["NotTraces", "Origin", "read"]

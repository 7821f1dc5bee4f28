"""Trace files in, the span table out. Compression and format are detected from the content."""

from tailgate_collector.files.detect import NotTraces, read
from tailgate_collector.files.origin import Origin

__all__ = ["NotTraces", "Origin", "read"]

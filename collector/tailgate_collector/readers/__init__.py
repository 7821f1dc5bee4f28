"""Trace files in, the span table out. Compression and format are detected from the content."""

from tailgate_collector.readers.detect import read

__all__ = ["read"]

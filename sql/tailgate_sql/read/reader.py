"""The one reader, whose methods are kept in a file for each thing that they read."""

from tailgate_sql.read.attributes import AttributeReader
from tailgate_sql.read.copies import CopyReader
from tailgate_sql.read.histograms import HistogramReader
from tailgate_sql.read.spans import SpanReader


class Reader(SpanReader, AttributeReader, CopyReader, HistogramReader):
    """Takes a `Filter` and names of columns, and gives Polars frames."""

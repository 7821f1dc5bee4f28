"""Writes spans as Parquet that other tools can read, and that `parquet_file` reads back whole."""

from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

import polars as pl
from pyarrow import parquet

from tailgate_collector.span_table import KINDS, STATUSES


def write(chunks: Iterable[pl.DataFrame], file: BinaryIO) -> int:
    """Each chunk, of which there is at least one, is a row group. Returns the count of spans.

    A chunk is the span table with its ids in hex, and any further columns for other tools.
    """
    tables = (_in_words(chunk).to_arrow() for chunk in chunks)
    first, count = next(tables), 0
    options = {"compression": "zstd", "write_page_checksum": True}
    with parquet.ParquetWriter(file, first.schema, **options) as writer:
        for table in filter(len, chain([first], tables)):
            writer.write_table(table)
            count += len(table)
    return count


def _in_words(spans: pl.DataFrame) -> pl.DataFrame:
    return spans.with_columns(
        pl.col(column).replace_strict(
            list(words.values()), list(words), default=next(iter(words)), return_dtype=pl.String
        )
        for column, words in (("kind", KINDS), ("status", STATUSES))
    )

"""Combines arriving spans with those already stored, whatever their order and repeats."""

import polars as pl

from tailgate.attributes import UNFINISHED
from tailgate_collector.span_table import SCHEMA, TRACE

_SPAN = [*TRACE, "span_id"]
_LENGTH = [pl.col("end_ns"), -pl.col("start_ns")]
_CONTENT = [name for name in SCHEMA if name not in (*_SPAN, "start_ns", "end_ns", "release_label")]
# An abandoned stream ends at its last item, which may be before its last unfinished copy.
_is_finished = ~pl.col("attributes").str.contains(f'"{UNFINISHED}"', literal=True)


def one_of_each(spans: pl.DataFrame) -> pl.DataFrame:
    """Where copies of a span differ, keep the one that ends last, then the longest.

    Its latest label stays.
    """
    repeated = spans.select(pl.struct(_SPAN).hash().is_duplicated()).to_series()
    if not repeated.any():
        return spans
    chosen = (
        spans.filter(repeated)
        .with_columns(pl.col("release_label").last(ignore_nulls=True).over(_SPAN))
        .sort(_is_finished, *_LENGTH, *_CONTENT)
        .unique(_SPAN, keep="last")
    )
    return pl.concat([spans.filter(~repeated), chosen])


def unchanged_traces(stored: pl.DataFrame, merged: pl.DataFrame) -> pl.DataFrame:
    """The stored traces to which `merged` adds nothing."""
    traces = stored.select(TRACE).unique()
    additions = merged.join(traces, on=TRACE, how="semi").join(
        stored, on=SCHEMA.names(), how="anti", nulls_equal=True
    )
    return traces.join(additions, on=TRACE, how="anti")

"""FOLLOWS_FROM in OTLP, which has no field for it.

The OpenTracing shim and Jaeger write it as a link to the parent, with one attribute.
"""

import polars as pl

_MARK = '"attributes":{"opentracing.ref_type":"follows_from"'


def mark_follows(spans: pl.DataFrame) -> pl.DataFrame:
    """Sets `follows` on the spans whose links say so."""
    if spans["links"].null_count() == spans.height:
        return spans
    marked = spans["links"].str.contains(_MARK, literal=True).arg_true()
    candidates = zip(marked, spans["parent_id"][marked], spans["links"][marked], strict=True)
    rows = [row for row, parent, links in candidates if f'"{parent:016x}",{_MARK}' in links]
    return spans.with_columns(spans["follows"].scatter(rows, True)) if rows else spans

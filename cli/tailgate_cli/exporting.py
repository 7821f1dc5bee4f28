"""Moves whole traces out of a store into a Parquet file, some batches at a time."""

import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from tailgate_analysis.selection.source import Source
from tailgate_budgets import TailgateError
from tailgate_collector.files import parquet_writer

_SPANS_PER_READ = 50_000
_SPANS = """
    SELECT
        _hex(trace_hi) || _hex(trace_lo) AS trace_id, _hex(s.span_id) AS span_id,
        _hex(nullif(parent_id, 0)) AS parent_span_id, name, s.service, step, started_at,
        duration_ns / 1e6 AS duration_ms, (duration_ns - uncharged_ns) / 1e6 AS critical_ms,
        epoch_us(started_at) * 1000 + start_extra_ns AS start_ns, start_ns + duration_ns AS end_ns,
        kind, status, status_message, attributes, resource, events, dropped_events, links,
        follows, trace_state, scope, release_label
    FROM _spans AS s JOIN _resources USING (resource_id)
"""


def export(source: Source, condition: str | None, path: Path) -> int:
    """The traces of the requests that meet `condition`, or every span. Returns the spans' count.

    An earlier file is replaced only by a complete one.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as file:
                return parquet_writer.write(_chunks(source, condition), file)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                count = parquet_writer.write(_chunks(source, condition), file)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cause = error.strerror or error
        raise TailgateError(f"cannot write {path}: {cause}; name another file") from None
    return count


def check_destination(path: Path, store: Path) -> None:
    if path.suffix.lower() in (".duckdb", ".toml") or path.resolve() == store.resolve():
        raise TailgateError(f"{path} is no name for a Parquet file; end it in .parquet")


def _chunks(source: Source, condition: str | None) -> Iterator[pl.DataFrame]:
    yield source.frame(f"{_SPANS} LIMIT 0")
    last = 0
    # A late span moves its trace to a new batch, so those that appeared meanwhile are read too.
    for _ in range(2):
        for first, last in _batch_ranges(source, condition, after=last):  # noqa: B020
            within = f"BETWEEN {first} AND {last}"
            selected = condition and (
                "SEMI JOIN (SELECT _trace_hi AS trace_hi, _trace_lo AS trace_lo FROM _request_rows "
                f"WHERE _batch {within} AND {condition}) USING (trace_hi, trace_lo)"
            )
            yield source.frame(f"{_SPANS} {selected or ''} WHERE batch {within}")


def _batch_ranges(source: Source, condition: str | None, after: int) -> list[tuple[int, int]]:
    selected = condition and f"AND batch IN (SELECT _batch FROM _request_rows WHERE {condition})"
    return source.frame(f"""
        SELECT min(batch), max(batch) FROM (
            SELECT batch, (sum(count(*)) OVER (ORDER BY batch) - 1) // {_SPANS_PER_READ} AS part
            FROM _spans WHERE batch > {after} {selected or ""} GROUP BY batch
        ) GROUP BY part ORDER BY part
    """).rows()

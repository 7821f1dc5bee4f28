"""Baselines that are files, and the temporary stores that they are read into."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from tailgate_analysis.selection import Source
from tailgate_budgets import Rule, TailgateError
from tailgate_collector import files as readers
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.query import Client
from tailgate_sql.store import Store


def file_of(baseline: str) -> Path | None:
    """None if it is a release or a range."""
    is_file = baseline.lower().endswith(".parquet") or os.path.isfile(baseline)  # noqa: PTH113
    return Path(baseline) if is_file else None


@contextmanager
def opened(baseline: str, source: Source) -> Iterator[str | Source]:
    """A file as a store whose steps follow the same rules as those of `source`; else as typed."""
    if (path := file_of(baseline)) is None:
        yield baseline
        return
    rules, _ = source.reader.rules()
    with temporary_store(_spans(path), rules) as to:
        yield Source(to, source.budgets)


@contextmanager
def temporary_store(chunks: Iterable[pl.DataFrame], rules: Sequence[Rule]) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="tailgate-") as folder:
        store = Store.open(Path(folder, "tailgate.duckdb"))
        assert isinstance(store, Store)
        with closing(store):
            writer = Writer(store)
            writer.use_rules(rules)
            for spans in chunks:
                writer.write(spans)
            yield store.client


def _spans(path: Path) -> Iterator[pl.DataFrame]:
    try:
        with path.open("rb") as stream:
            for decoded in readers.read(stream, str(path)):
                yield decoded.spans
    except OSError as error:
        raise TailgateError(f"cannot read {path}: {error.strerror}; check the path") from None

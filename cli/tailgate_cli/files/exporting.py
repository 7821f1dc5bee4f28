"""Moves whole traces out of a store into a Parquet file, some batches at a time."""

import os
from pathlib import Path

from tailgate_analysis.selection import Source
from tailgate_budgets import TailgateError
from tailgate_collector.files import parquet_writer
from tailgate_sql.files import Location
from tailgate_sql.read import Filter


def export(source: Source, chosen: Filter | None, path: Path) -> int:
    """The traces of these requests, or every span. Returns the spans' count.

    An earlier file is replaced only by a complete one.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as file:
                return parquet_writer.write(source.reader.exported_spans(chosen), file)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                count = parquet_writer.write(source.reader.exported_spans(chosen), file)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cause = error.strerror or error
        raise TailgateError(f"cannot write {path}: {cause}; name another file") from None
    return count


def check_destination(path: Path, store: Location) -> None:
    if path.suffix.lower() in (".duckdb", ".toml") or path.resolve() == Path(str(store)).resolve():
        raise TailgateError(f"{path} is no name for a Parquet file; end it in .parquet")

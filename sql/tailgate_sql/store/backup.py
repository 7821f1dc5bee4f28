"""Copies one moment of a store into a new one, while writing goes on."""

import os
import tempfile
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from tailgate_budgets import TailgateError
from tailgate_sql.files import open_or_find
from tailgate_sql.store.database import ROW_GROUP
from tailgate_sql.store.writing import Store


def back_up(store: Store, target: Path) -> int:
    """Return how many spans the copy holds. It appears whole or not at all."""
    for taken in (target, target.with_name(target.name + ".wal")):
        if os.path.lexists(taken):
            raise TailgateError(f"{taken} exists already; name a new file")
    try:
        with (
            tempfile.TemporaryDirectory(prefix=".tailgate-backup-", dir=target.parent) as folder,
            store.copying,
            store.client.cursor() as source,
        ):
            draft = Path(folder, "copy.duckdb")
            copy = open_or_find(draft, write=True)
            assert isinstance(copy, DuckDBPyConnection)
            with copy:
                spans = _copy_tables(source, copy)
            draft.replace(target)
    except (OSError, duckdb.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise TailgateError(f"cannot write {target}: {cause}; choose another place") from error
    return spans


def _copy_tables(source: DuckDBPyConnection, copy: DuckDBPyConnection) -> int:
    # Not the file's bytes: they change meanwhile, and closing the file would drop our lock on it.
    source.execute("BEGIN TRANSACTION READ ONLY")
    for (table,) in copy.execute("SELECT table_name FROM duckdb_tables()").fetchall():
        copy.execute(f"DELETE FROM {table}")
        for rows in source.sql(f"FROM {table}").to_arrow_reader(ROW_GROUP):
            copy.from_arrow(rows).insert_into(table)
    copy.execute("CHECKPOINT")
    return int(copy.execute("SELECT count(*) FROM _spans").fetchall()[0][0])

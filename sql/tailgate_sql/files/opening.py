"""Opens a store's file, or finds the server that has it open."""

import logging
import os
import re
import threading
import time
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from tailgate_budgets import TailgateError
from tailgate_sql import schema
from tailgate_sql.files import ledger, presence
from tailgate_sql.files.damage import steps_to_recover
from tailgate_sql.files.presence import Presence
from tailgate_sql.lingering import lingering

_WAIT_FOR_STRANGER_S = 15
_WAIT_FOR_COMMAND_S = 1800
_LOCKED = re.compile(r"set lock|already open|being used by another|different configuration")
SAFE_SETTINGS = """
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL python_enable_replacements = false;
    SET GLOBAL enable_external_access = false;
    SET GLOBAL allowed_configs = ['max_execution_time', 'memory_limit', 'operator_memory_limit'];
    SET GLOBAL lock_configuration = true;
"""

_configuring = threading.Lock()
log = logging.getLogger("tailgate")


class MissingStore(TailgateError):
    pass


def memory_limit() -> str:
    return os.environ.get("TAILGATE_MEMORY_LIMIT", "512MB")


def open_or_find(path: Path, *, write: bool) -> DuckDBPyConnection | Presence:
    """Wait while another command has the file; if a server has it, return where to find that."""
    began, told = time.monotonic(), False
    while True:
        try:
            return _open_for_writing(path) if write else _open_for_reading(path)
        except duckdb.Error as error:
            if not _LOCKED.search(str(error)):
                raise _unreadable(path, error) from error
            holder = re.search(r"PID (\d+)", str(error))
        pid = int(holder[1]) if holder else None
        writer = presence.writer_of(path)
        writer = writer if writer and pid in (None, 0, writer.pid) else None
        if writer and writer.url:
            return writer
        waited = time.monotonic() - began
        if waited > (_WAIT_FOR_COMMAND_S if writer else _WAIT_FOR_STRANGER_S):
            who = f"process {pid}" if pid else "another connection"
            raise TailgateError(f"{path} is held open by {who}; close it there and try again")
        if waited > 2 and not told:
            told = True
            log.warning("Waiting for another command to finish with %s", path)
        time.sleep(0.05)


def _connect(path: Path, *, read_only: bool) -> DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": memory_limit(),
        "checkpoint_threshold": "48MB",  # a smaller one rewrites each half-filled row group
    }
    with _configuring:  # threads share one database, which can be configured only once
        connection = duckdb.connect(str(path.resolve()), read_only=read_only, config=config)
        if not connection.execute("SELECT current_setting('lock_configuration')").fetchall()[0][0]:
            connection.execute(SAFE_SETTINGS)
    return connection


def _open_for_reading(path: Path) -> DuckDBPyConnection:
    if not path.exists():
        raise MissingStore(
            f"there is no store at {path}; run `tailgate serve` or `tailgate import FILE` to "
            "make one, or name another with --db"
        )
    connection = _checked(path)
    if "format" not in _meta(connection):
        connection.close()
        raise MissingStore(f"{path} holds nothing yet; run `tailgate serve` or `import` first")
    return connection


def prepare_to_read(connection: DuckDBPyConnection, sql: str) -> None:
    """Show an older store as today's to this query, without touching its file."""
    meta = _meta(connection)
    if meta["format"] == "1":
        from tailgate_sql.schema import migration  # which imports the SDK

        migration.show_as_migrated(connection, sql)
    if meta.get("views") != schema.VIEWS_DIGEST:
        schema.lend_views(connection, sql)


def _open_for_writing(path: Path) -> DuckDBPyConnection:
    lingering.release()
    try:
        if path.is_file() and path.stat().st_size == 0:
            path.unlink()
        if not path.exists():
            ledger.remove(path)
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TailgateError(
            f"cannot create {path}: {error.strerror}; choose another --db"
        ) from None
    if path.exists():
        _checked(path).close()  # read-only, so that a store we refuse stays untouched
    connection = _connect(path, read_only=False)
    meta = _meta(connection)
    if meta.get("views") != schema.VIEWS_DIGEST:
        connection.begin()
        if not meta:
            schema.create_tables(connection)
        elif meta["format"] == "1":
            from tailgate_sql.schema import migration

            log.warning("Upgrading %s to store format %s", path, schema.FORMAT)
            migration.migrate(connection)
        schema.install_views(connection)
        connection.execute(
            "INSERT OR REPLACE INTO _meta VALUES ('views', ?)", [schema.VIEWS_DIGEST]
        )
        connection.commit()
    return connection


def _checked(path: Path) -> DuckDBPyConnection:
    """A read-only connection to a file that is empty or in a format we know."""
    if not _is_duckdb(path):
        raise TailgateError(f"{path} is not a Tailgate store; name another file with --db")
    connection = _connect(path, read_only=True)
    version = _meta(connection).get("format", "")
    problem = None
    if not version.isdigit() and _tables(connection):
        problem = "is a DuckDB file, but not a Tailgate store; name another file with --db"
    elif version.isdigit() and int(version) > schema.FORMAT:
        problem = (
            f"has store format {version}, from a newer Tailgate; this one reads format "
            f"{schema.FORMAT}, so upgrade it"
        )
    if problem:
        connection.close()
        raise TailgateError(f"{path} {problem}")
    return connection


def _is_duckdb(path: Path) -> bool:
    # DuckDB would open a CSV or JSON file as a view. Reading the header ourselves is no option:
    # closing any descriptor of a file drops every lock that this process holds on it.
    return path.is_file() and path.suffix.lower() not in {".csv", ".tsv", ".json", ".parquet"}


def _tables(connection: DuckDBPyConnection) -> set[str]:
    rows = connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()
    return {name for (name,) in rows}


def _meta(connection: DuckDBPyConnection) -> dict[str, str]:
    try:
        return dict(connection.execute("SELECT key, value FROM _meta").fetchall())
    except (duckdb.CatalogException, duckdb.BinderException):
        return {}


def _unreadable(path: Path, error: duckdb.Error) -> TailgateError:
    cause = str(error).splitlines()[0].split(": ", 1)[-1].rstrip(".!")
    advice = steps_to_recover(str(error), path) or "check --db, and the file's permissions"
    return TailgateError(f"cannot open the store {path}: {cause}; {advice}")

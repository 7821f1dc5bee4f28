import json
import shutil
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from tailgate_analysis import connect
from tailgate_analysis.selection import store_notes
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store
from tests.support.spans import span, table

FROZEN = Path(__file__).parents[1] / "compat" / "frozen" / "files.tar.xz"
COLUMNS = """
    SELECT table_name, column_name, data_type, is_nullable FROM duckdb_columns()
    WHERE table_name IN (SELECT table_name FROM duckdb_tables()) ORDER BY table_name, column_index
"""
OUTCOMES = "SELECT action, status, rejected FROM requests WHERE service = 'old' ORDER BY action"
CORRECTED = [("busy", "error", False), ("gone", "ok", True), ("left", "cancelled", False)]
KILLED_BEFORE_COMMIT = """
import os, sys, pathlib
from tailgate_sql import schema
from tailgate_sql.store import Store
schema.install_views = lambda connection: os.kill(os.getpid(), 9)
Store.open(pathlib.Path(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A store of format 1, with three more requests whose spans have expired."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(FROZEN) as archive:
        archive.extractall(folder, filter="data")
    path = next(folder.rglob("backup*.duckdb"))
    with duckdb.connect(str(path)) as connection:
        for number, (action, code) in enumerate({"busy": 429, "gone": 404, "left": 499}.items()):
            connection.execute(
                "INSERT INTO _requests SELECT * REPLACE ($1 AS action, 'old' AS service, "
                "'ok' AS status, $2 AS attributes, $3 AS trace_lo) FROM _requests LIMIT 1",
                [action, json.dumps({"http.status_code": code}), 10**9 + number],
            )
    return path


@pytest.fixture
def path(released, tmp_path):
    return Path(shutil.copy(released, tmp_path / "my old store.duckdb"))


def plain(path, sql):
    with duckdb.connect(str(path), read_only=True) as connection:
        return connection.execute(sql).fetchall()


def test_a_reader_corrects_statuses_and_says_what_else_awaits_a_rebuild(path):
    before = path.read_bytes()
    store = connect(path)
    assert store.sql(OUTCOMES).rows() == CORRECTED
    assert "`tailgate rebuild` upgrades" in " ".join(store_notes(store.source))
    assert path.read_bytes() == before


def test_a_migrated_store_is_like_a_new_one_and_loses_nothing(path, tmp_path):
    count = "SELECT (SELECT count(*) FROM requests), count_if(status = 'error') FROM spans"
    before = plain(path, count)
    with closing(Store.open(path)) as store:
        writer = Writer(store)
        assert writer.rebuild_some() is not None
        while writer.rebuild_some() is not None:
            pass
    Store.open(tmp_path / "new.duckdb").close()
    assert plain(path, COLUMNS) == plain(tmp_path / "new.duckdb", COLUMNS)
    assert (plain(path, count), plain(path, OUTCOMES)) == (before, CORRECTED)


def test_a_kill_during_the_migration_leaves_the_old_store_whole(path):
    before = plain(path, COLUMNS), plain(path, "SELECT count(*) FROM requests")
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_COMMIT, path], check=False)
    assert killed.returncode == -9
    assert (plain(path, COLUMNS), plain(path, "SELECT count(*) FROM requests")) == before
    with closing(Store.open(path)) as store:
        Writer(store).write(table(span("ask", 0, 5)))
    assert plain(path, OUTCOMES) == CORRECTED


def test_a_kill_just_after_the_migration_is_replayed_from_the_log(path):
    program = KILLED_BEFORE_COMMIT.replace("schema.install_views =", "_ =") + "_(None)"
    assert subprocess.run([sys.executable, "-c", program, path], check=False).returncode == -9
    assert connect(path).sql(OUTCOMES).rows() == CORRECTED
    Store.open(path).close()
    assert plain(path, "SELECT value FROM _meta WHERE key = 'format'") == [("2",)]

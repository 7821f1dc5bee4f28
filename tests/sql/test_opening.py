import subprocess
import sys

import duckdb
import pytest

from tailgate_analysis import TailgateError, connect
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.files import opening
from tailgate_sql.lingering import lingering
from tailgate_sql.store import Store
from tests.support.processes import eventually
from tests.support.spans import span, table


@pytest.fixture
def path(tmp_path):
    store = Store.open(tmp_path / "my store.duckdb")
    Writer(store).write(table(span("ask", 0, 5)))
    store.close()
    return store.path


def change(path, sql):
    with duckdb.connect(str(path)) as connection:
        connection.execute(sql)


def test_a_store_from_a_newer_version_is_refused_untouched(path):
    change(path, "UPDATE _meta SET value = '99' WHERE key = 'format'")
    before = path.read_bytes()
    for attempt in (lambda: Store.open(path), lambda: connect(path).requests()):
        with pytest.raises(TailgateError, match="format 99, from a newer Tailgate"):
            attempt()
    assert path.read_bytes() == before


def test_a_reader_uses_todays_views_without_changing_the_store(path):
    change(path, "DROP VIEW requests; UPDATE _meta SET value = 'older' WHERE key = 'views'")
    before = path.read_bytes()
    assert connect(path).sql("SELECT action FROM requests").item() == "ask"
    assert path.read_bytes() == before


def test_plain_duckdb_can_read_the_views(path):
    with duckdb.connect(str(path), read_only=True) as connection:
        assert connection.execute("SELECT duration_ms FROM requests").fetchall() == [(5,)]


@pytest.mark.parametrize("name", ["notes.duckdb", "traces.json", "traces.jsonl", "rows.csv.gz"])
def test_another_kind_of_file_is_refused_untouched(tmp_path, name):
    (tmp_path / name).write_text('{"a": 1}\n' * 2000)
    with pytest.raises(TailgateError, match="--db"):
        Store.open(tmp_path / name)
    assert (tmp_path / name).read_text() == '{"a": 1}\n' * 2000


def test_somebody_elses_database_is_refused(tmp_path):
    change(tmp_path / "sales.duckdb", "CREATE TABLE sales (amount INT)")
    with pytest.raises(TailgateError, match="not a Tailgate store"):
        Store.open(tmp_path / "sales.duckdb")


def test_a_stranger_holding_the_file_is_named_and_a_brief_one_is_waited_for(path, monkeypatch):
    hold = f"import duckdb; held = duckdb.connect({str(path)!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as stranger:
        stranger.stdout.readline()
        with monkeypatch.context() as impatient:
            impatient.setattr(opening, "_WAIT_FOR_STRANGER_S", 0.1)
            with pytest.raises(TailgateError, match=f"held open by process {stranger.pid}"):
                connect(path).requests()
        stranger.stdin.write(b"\n")
        stranger.stdin.flush()
        assert len(connect(path).requests()) == 1


def test_a_reader_that_lingers_lets_a_writer_in(empty_store):
    write = f"import duckdb; duckdb.connect({str(empty_store)!r})"
    with lingering.allowed():
        assert connect(empty_store).actions().is_empty()
        eventually(lambda: subprocess.run([sys.executable, "-c", write]).returncode == 0)
        assert connect(empty_store).actions().is_empty()
    duckdb.connect(empty_store).close()  # at once, now that the command has ended

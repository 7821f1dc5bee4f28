import errno
import subprocess
import sys
from contextlib import closing, contextmanager

import duckdb
import pytest

from tailgate_budgets import Budgets, Rule, parse
from tailgate_collector.pipeline import deliveries, queue, recovery, writer
from tailgate_collector.pipeline.ingest import Ingest
from tailgate_collector.pipeline.journal import Journal
from tailgate_collector.pipeline.maintenance import Maintenance
from tailgate_collector.pipeline.writer import Writer, WriteResult
from tailgate_collector.span_table import Decoded
from tailgate_sql.files import presence
from tailgate_sql.query import Query
from tailgate_sql.store import Store, back_up
from tests.collector.pipeline.sending import rows
from tests.support.processes import eventually
from tests.support.spans import span, table

DIES_ON_BAD = """
import os, sys
from pathlib import Path
from tailgate_server.writing import open_writer
from tailgate_sql.store import Store
add = Store.add
Store.add = lambda s, facts, n: os._exit(9) if "bad" in facts.spans["name"] else add(s, facts, n)
with open_writer(Path(sys.argv[1])):
    pass
"""


def delivery(*roots):
    return deliveries.from_table(Decoded(table(*roots)))


def leave_in_journal(path, *names):
    journal = Journal(path)
    for name in names:
        one = delivery(span(name, 0, 1))
        journal.append(one.encoding, b"no table" if name == "garbage" else one.record)
    return journal.seal()[0]


@contextmanager
def ingesting(store, budgets):
    ingest = Ingest(Writer(store), lambda: budgets)
    ingest.start()
    try:
        yield ingest
    finally:
        ingest.stop()


def test_undecodable_damaged_and_torn_records_cost_no_others(store):
    segment = leave_in_journal(store.path, "first", "garbage", "flipped", "last", "torn")
    segment.write_bytes(segment.read_bytes().replace(b"flipped", b"flopped")[:-5])
    Ingest(Writer(store), Budgets).recover()
    assert rows(store, "SELECT name FROM spans ORDER BY ALL") == [("first",), ("last",)]
    assert [path.suffix for path in segment.parent.iterdir()] == [".faulty"] * 2


@pytest.mark.parametrize("fault", [MemoryError, duckdb.OutOfMemoryException, duckdb.FatalException])
def test_a_record_that_always_fails_is_set_aside_and_can_be_tried_again(store, monkeypatch, fault):
    def add(facts, batch, real=store.add):
        if "bad" in facts.spans["name"]:
            raise fault
        return real(facts, batch)

    folder = leave_in_journal(store.path, "a", "bad", "c").parent
    with monkeypatch.context() as patch:
        patch.setattr(store, "add", add)
        Ingest(Writer(store), Budgets).recover()
    assert rows(store, "SELECT accepted, refused, set_aside FROM health") == [(2, 1, 1)]
    (kept,) = folder.iterdir()
    kept.rename(kept.with_suffix(".log"))
    Ingest(Writer(store), Budgets).recover()
    assert rows(store, "SELECT count(*) FROM spans") == [(3,)]


@pytest.mark.slow
def test_a_record_that_kills_the_process_is_set_aside_after_repeated_deaths(tmp_path):
    def restart():
        return subprocess.run([sys.executable, "-c", DIES_ON_BAD, path], timeout=120).returncode

    path = tmp_path / "tailgate.duckdb"
    folder = leave_in_journal(path, "a", "bad", "c").parent
    assert [restart(), restart()] == [9, 9]
    (segment,) = folder.iterdir()
    assert segment.name.endswith(".1.0.log")
    assert restart() == 9
    (segment,) = folder.iterdir()
    assert segment.name.endswith(".1.1.log")
    segment.rename(folder / f"1.1.{recovery.MAX_DEATHS}.log")  # spares the test a restart
    assert restart() == 9
    with closing(Store.open(path)) as store:
        Ingest(Writer(store), Budgets).recover()
        assert rows(store, "SELECT name FROM spans ORDER BY ALL") == [("a",), ("c",)]
    assert [kept.suffix for kept in folder.iterdir()] == [".faulty"]


@pytest.mark.parametrize("steady_after_s", [0, 3600])
def test_kills_from_outside_cost_no_record(store, monkeypatch, steady_after_s):
    monkeypatch.setattr("tailgate_collector.pipeline.ingest._STEADY_AFTER_S", steady_after_s)
    segment = leave_in_journal(store.path, "blamed", "next")
    segment.rename(segment.with_name(f"1.0.{recovery.MAX_DEATHS}.log"))
    with ingesting(store, Budgets()) as ingest:
        ingest.settle(60)
        assert len(store.client.run(Query("FROM spans"))) == (1 if steady_after_s else 2)
    assert rows(store, "SELECT accepted, set_aside FROM health") == [(2, 0)]
    assert not segment.parent.exists()


def test_a_disk_fault_is_never_blamed_on_a_record(store, monkeypatch):
    def full(*_):
        raise duckdb.FatalException("Failed to create checkpoint: No space left on device")

    segment = leave_in_journal(store.path, "a")
    segment = segment.rename(segment.with_name("000000000001.0.1.log"))
    monkeypatch.setattr(store, "add", full)
    with pytest.raises(duckdb.FatalException):
        Ingest(Writer(store), Budgets).recover()
    assert list(segment.parent.iterdir()) == [segment]


def test_the_reserve_makes_room_for_a_restart_on_a_full_disk(tmp_path, monkeypatch):
    def announce(*arguments, real=presence.announce):
        if list(tmp_path.glob("*.reserve")):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(*arguments)

    path = tmp_path / "tailgate.duckdb"
    with closing(Store.open(path)) as store:
        Maintenance(Writer(store), Budgets).retain()
    assert (tmp_path / "tailgate.duckdb.reserve").stat().st_size == 64 * 1024
    monkeypatch.setattr(presence, "announce", announce)
    with closing(Store.open(path)) as store:
        assert rows(store, "SELECT count(*) FROM spans") == [(0,)]


def test_health_counts_incomplete_traces(store):
    into = Writer(store)
    into.write(table(span("orphan", 0, 1, parent_id=2**40), span("whole", 0, 1)))
    maintenance = Maintenance(into, Budgets)
    maintenance.run(lambda: True)
    assert maintenance.figures()["incomplete"] == 1


@pytest.mark.slow
def test_a_backup_is_one_moment_while_writing_goes_on(store, tmp_path, monkeypatch):
    def write_then_read(connection, *arguments, real=duckdb.DuckDBPyConnection.from_arrow):
        into.write(table(span("later", 0, 2, span("auth", 0, 1))))
        return real(connection, *arguments)

    into, views = Writer(store), ("spans", "requests", "request_steps")
    into.write(table(span("before", 0, 2, span("auth", 0, 1))))
    before = [rows(store, f"FROM {view} ORDER BY ALL") for view in views]
    monkeypatch.setattr(duckdb.DuckDBPyConnection, "from_arrow", write_then_read)
    assert back_up(store, tmp_path / "copy.duckdb") == 2
    assert len(rows(store, "FROM requests")) > 3
    with closing(Store.open(tmp_path / "copy.duckdb")) as copy:
        assert [rows(copy, f"FROM {view} ORDER BY ALL") for view in views] == before
        assert Writer(copy).write(table(span("restored", 0, 1))) == WriteResult(new=1)


def test_a_store_that_was_given_up_is_reopened_for_its_readers(store):
    Writer(store).write(table(span("a", 0, 1)))
    store.client.connection.close()
    store.reopen_if_failed()
    assert len(store.client.run(Query("FROM spans"))) == 1


def test_overload_is_refused_until_the_queue_is_emptied(store, monkeypatch):
    monkeypatch.setattr(queue, "MAX_WAITING_SPANS", 1)
    monkeypatch.setattr(queue, "_WAIT_FOR_ROOM_S", 0)
    box = queue.IngestQueue(Journal(store.path))
    box.put(delivery(span("a", 0, 1)))
    with pytest.raises(queue.Unavailable, match="overloaded"):
        box.put(delivery(span("b", 0, 1)))
    assert box.take(0).spans == 1
    box.put(delivery(span("b", 0, 1)))


def test_a_trace_takes_only_so_many_spans_and_is_then_left_alone(store, monkeypatch):
    monkeypatch.setattr(writer, "MAX_TRACE_SPANS", 5)
    spans = table(span("r", 0, 20, *(span("step", n, n + 1) for n in range(9))))
    into = Writer(store)
    assert into.write(spans[5:8]) == WriteResult(new=3)
    assert into.write(spans[:6]) == WriteResult(new=2, duplicates=1, excess=3)
    assert into.write(spans[8:]) == WriteResult(excess=2)
    assert rows(store, "SELECT action, _batch FROM _request_rows") == [("r", 2)]


def test_a_rebuild_that_was_cut_short_resumes_while_ingest_goes_on(store):
    lookup, earlier = span("r", 0, 10, span("SELECT emb", 0, 5)), Writer(store)
    for live in (True, False, True):  # an import is rebuilt apart from its neighbours
        earlier.write(table(lookup), live=live)
    rules = [Rule(span="SELECT*", step="ann_search")]
    earlier.use_rules(rules)
    earlier.rebuild_some()
    assert rows(store, "SELECT rebuilt FROM health") == [(pytest.approx(1 / 3),)]
    with ingesting(store, Budgets(rules=rules)) as ingest:
        ingest.queue.put(delivery(lookup))
        query = Query("FROM request_steps WHERE step = 'ann_search'")
        eventually(lambda: len(store.client.run(query)) == 4)
    assert rows(store, "SELECT rebuilt, (SELECT count(*) FROM requests) FROM health") == [(None, 4)]


def test_dropped_attributes_reach_neither_the_journal_nor_the_store(store):
    private = '{"llm.prompt.0": "SECRET", "kept": 1}'
    nested = f'[{{"name": "llm.prompt", "attributes": {private}}}]'
    root = span("r", 0, 1, attributes={"llm.prompt": ["SECRET"], "kept": 1})
    root.columns.update(resource=private, events=nested, links=nested)
    budgets = parse('drop_attributes = ["*.prompt*"]', "budgets.toml")
    Ingest(Writer(store), lambda: budgets).queue.put(delivery(root))
    (segment,) = store.path.parent.glob("*.journal/*")
    assert b"SECRET" not in segment.read_bytes()
    with ingesting(store, budgets) as ingest:
        ingest.writer.write(table(root))  # an import
    stored = store.spans_in_batches(1, 2).select("attributes", "resource", "events", "links")
    left = '{"kept":1}'
    assert (
        stored.rows() == [(left, left, *[f'[{{"name":"llm.prompt","attributes":{left}}}]'] * 2)] * 2
    )

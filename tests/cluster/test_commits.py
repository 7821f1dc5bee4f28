"""Each round counts once, whoever dies or comes between."""

import os
import time
from datetime import timedelta

import polars as pl
import pytest

from tailgate_budgets import TailgateError
from tailgate_cluster.jobs import faults, ingest
from tailgate_cluster.lake import Catalog, LakeError, Objects, delta, journal
from tailgate_cluster.workers import NoWorkers
from tailgate_collector.pipeline import deliveries
from tests.cluster.lakes import Lake
from tests.support.spans import span, traffic

HEALTH = "SELECT accepted, duplicate, set_aside, (SELECT count(*) FROM requests) AS n FROM health"


def asks(count):
    return traffic([span("ask", 0, 100, span("auth", 0, 9))] * count)


def health(accepted, set_aside=0):
    return [{"accepted": accepted, "duplicate": 0, "set_aside": set_aside, "n": accepted // 2}]


@pytest.mark.parametrize("moment", ["before the commit", "after the commit", "before the delete"])
def test_a_round_that_is_cut_short(lake, monkeypatch, moment):
    lake.store()
    commit = delta.Log.commit

    def dying(*arguments):
        if moment == "after the commit":
            commit(*arguments)
        raise LakeError("cut")

    def dying_at_delete(_, names):
        if names:
            raise LakeError("cut")

    with monkeypatch.context() as patch, pytest.raises(LakeError):
        if moment == "before the delete":
            patch.setattr(Objects, "delete", dying_at_delete)
        else:
            patch.setattr(delta.Log, "commit", dying)
        lake.store(asks(5))
    lake.coordinator = lake.new_coordinator()
    lake.store(asks(1))
    assert lake.sql(HEALTH) == health(12)
    assert journal.waiting(lake.catalog.objects) == []


def test_of_two_coordinators_only_one_commits_the_same_spans(lake, monkeypatch):
    lake.store()
    rival, store = lake.new_coordinator(), ingest.store

    def overtaken(*arguments):
        changes = store(*arguments)
        monkeypatch.setattr(ingest, "store", store)
        rival.store_some()
        return changes

    monkeypatch.setattr(ingest, "store", overtaken)
    lake.store(asks(5))
    assert lake.sql(HEALTH) == health(10)


def test_delta_itself_refuses_the_second_writer_of_a_version(lake):
    first, second = (delta.Log(lake.catalog.objects, "catalog") for _ in range(2))
    assert first.load() and second.load()
    assert first.commit([], [], 1)
    assert not second.commit([], [], 1)


def test_an_export_that_cannot_be_stored_is_set_aside_alone(lake, caplog):
    good = [deliveries.from_table(deliveries.Decoded(asks(1))) for _ in range(3)]
    records = [(each.encoding, each.record) for each in good]
    records.insert(1, (deliveries.Encoding.OTLP_PROTOBUF, b"\xff\xff"))
    lake.put(asks(2))
    journal.put(objects := lake.catalog.objects, journal.Content.LIVE, records, 8)
    cut = lake.put(asks(1))
    (lake.folder / cut.path).write_bytes(b"not zstd")
    lake.store()
    assert lake.sql(HEALTH) == health(10, set_aside=2)
    assert len(journal.waiting(objects, journal.FAULTY)) == 2
    assert "/faulty/" in caplog.text
    faults.try_again(objects)
    assert len(journal.waiting(objects)) == 2


@pytest.mark.parametrize("fault", [ImportError("no polars"), NoWorkers("none"), LakeError("away")])
def test_nothing_is_set_aside_when_the_workers_are_to_blame(lake, monkeypatch, fault):
    def failing(_):
        raise fault

    lake.store()
    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr(lake.coordinator.workers, "gather", failing)
        lake.store(asks(2))
    lake.store()
    assert lake.sql(HEALTH) == health(4)


def test_vacuum_spares_what_is_in_use_or_lately_was(lake):
    def names():
        return {file.name for file in (lake.folder / "spans").glob("*.parquet")}

    spans = asks(4)
    lake.store(spans[1:])
    lake.coordinator.publish()
    (replaced,) = names()
    (lake.folder / "spans/abandoned.parquet").write_bytes(b"of a round that was cut short")
    lake.store(spans[0])  # which is not published yet
    for file in lake.folder.rglob("*.parquet"):
        os.utime(file, (time.time() - 7200,) * 2)
    used = set(lake.snapshot.files.filter(table="spans")["name"])
    lake.coordinator.vacuum()
    assert names() == used | {replaced}
    time.sleep(0.01)
    lake.coordinator.vacuum(timedelta(0))
    assert names() == used
    assert len(pl.read_delta(str(lake.folder / "spans"))) == 8
    assert lake.value("SELECT count(*) FROM spans") == 8


def test_other_files_and_newer_formats_are_left_alone(tmp_path, monkeypatch):
    (tmp_path / "mine/spans").mkdir(parents=True)
    with pytest.raises(TailgateError, match="holds other files"):
        Catalog(str(tmp_path / "mine")).open_to_write()
    with monkeypatch.context() as patch:
        patch.setattr(delta, "FORMAT", 2)
        patch.setitem(delta._SETTINGS, "tailgate.format", "2")
        Lake(tmp_path / "newer").close()
    with pytest.raises(TailgateError, match="lake format 2, from a newer Tailgate"):
        Catalog(str(tmp_path / "newer")).open_to_write()

"""What a killed collector leaves behind, and then a bad disk or a careless copy does to it."""

import shutil
from contextlib import closing

import pytest

from tailgate_analysis import TailgateError, connect
from tailgate_analysis.selection import store_notes
from tailgate_budgets import Budgets
from tailgate_collector.pipeline import Ingest, Writer, deliveries
from tailgate_collector.span_table import Decoded
from tailgate_sql.store import Store
from tests.support.spans import span, table

NAME = "tailgate.duckdb"


def spans(count):
    return table(*(span("ask", 0, 1) for _ in range(count)))


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """Of 3 + 4 spans stored live and 5 imported, in the log; and of 6 + 7 + 8 in the journal."""
    folder, copy = tmp_path_factory.mktemp("live"), tmp_path_factory.mktemp("killed")
    Store.open(folder / NAME).close()
    with closing(Store.open(folder / NAME)) as store:
        ingest = Ingest(Writer(store), Budgets)
        ends = []
        for count in (3, 4, 6, 7, 8):
            ingest.queue.put(deliveries.from_table(Decoded(spans(count))))
            if count < 6:
                ingest._flusher.flush(ingest.queue.take(0))
                ends.append((folder / f"{NAME}.wal").stat().st_size)
            if count == 4:
                ingest.import_spans(spans(5))
        shutil.copytree(folder, copy, dirs_exist_ok=True)
    return copy, ends


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def segment(folder):
    (found,) = folder.glob("*.journal/*.log")
    return found


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (lambda folder, ends: None, 0),
        (lambda folder, ends: cut(segment(folder), -10), 8),
        (lambda folder, ends: cut(segment(folder), 0), 21),
        (lambda folder, ends: flip(segment(folder), 100), 6),
        (lambda folder, ends: shutil.rmtree(segment(folder).parent), 21),
        (lambda folder, ends: cut(folder / f"{NAME}.wal", ends[1] + 50), 5),
        (lambda folder, ends: cut(folder / f"{NAME}.wal", ends[0] + 50), 9),
        (lambda folder, ends: (folder / f"{NAME}.wal").unlink(), 12),
    ],
)
def test_lost_spans_are_counted_once_and_health_says_so(killed, tmp_path, caplog, damage, lost):
    shutil.copytree(killed[0], tmp_path, dirs_exist_ok=True)
    damage(tmp_path, killed[1])
    for _ in range(2):
        with closing(Store.open(tmp_path / NAME)) as store:
            ingest = Ingest(Writer(store), Budgets)
            ingest.recover()
            health = ingest.health()
    assert (health["lost"], health["status"]) == (lost, "degraded" if lost else "ok")
    assert caplog.text.count(f"{lost} acknowledged spans are lost") == bool(lost)
    tg = connect(tmp_path / NAME)
    assert tg.sql("SELECT lost, (SELECT count(*) FROM spans) FROM health").row(0) == (
        lost,
        33 - lost,
    )
    assert any("damaged" in note for note in store_notes(tg.source)) == bool(lost)


def test_a_reader_says_how_many_are_missing_meanwhile(killed, tmp_path, caplog):
    shutil.copytree(killed[0], tmp_path, dirs_exist_ok=True)
    assert len(connect(tmp_path / NAME).sql("FROM spans")) == 12
    assert "21 acknowledged spans are not in the store" in caplog.text


@pytest.mark.parametrize(
    ("damage", "step"),
    [
        (lambda folder, ends: flip(folder / f"{NAME}.wal", ends[0] - 200), f"Move {NAME}.wal away"),
        (lambda folder, ends: cut(folder / NAME, 20_000), "latest `tailgate backup`"),
        (lambda folder, ends: flip(folder / NAME, 9), "latest `tailgate backup`"),
        (lambda folder, ends: flip(folder / NAME, 13_000), "latest `tailgate backup`"),
    ],
)
def test_a_store_that_cannot_be_opened_gets_the_steps_to_recover(killed, tmp_path, damage, step):
    shutil.copytree(killed[0], tmp_path, dirs_exist_ok=True)
    damage(tmp_path, killed[1])
    with pytest.raises(TailgateError, match=step):
        Store.open(tmp_path / NAME)

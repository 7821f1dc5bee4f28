import errno

import pytest

from tailgate_collector.pipeline import journal
from tailgate_collector.pipeline.journal import Journal, records


def test_one_sync_covers_the_records_written_before_it(tmp_path, monkeypatch):
    syncs = []
    monkeypatch.setattr(journal, "_sync", syncs.append)
    log = Journal(tmp_path / "store")
    first, second = (log.append(1, payload) for payload in (b"a", b"b"))
    first()
    second()
    assert len(syncs) == 1
    third = log.append(1, b"c")
    (segment,) = log.seal()
    assert len(syncs) == 2
    third()
    assert [payload for _, payload in records(segment)] == [b"a", b"b", b"c"]


def test_a_failed_sync_fails_all_who_wait_though_the_disk_says_so_once(tmp_path, monkeypatch):
    faults = [OSError(errno.EIO, "Input/output error")]

    def sync(descriptor):
        if faults:
            raise faults.pop()

    monkeypatch.setattr(journal, "_sync", sync)
    log = Journal(tmp_path / "store")
    for wait in [log.append(1, payload) for payload in (b"a", b"b")]:
        with pytest.raises(OSError, match="Input/output"):
            wait()
    log.append(1, b"c")()
    assert [payload for _, payload in records(log.seal()[-1])] == [b"c"]

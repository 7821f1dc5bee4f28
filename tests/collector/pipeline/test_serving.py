import resource
import sys

import httpx
import pytest

from benchmarks import kills
from tailgate_analysis import connect
from tests.collector.pipeline.sending import health, send
from tests.server.callers import export
from tests.support.otlp import as_protobuf, otlp_spans
from tests.support.processes import eventually, serving


def test_no_acknowledged_span_is_lost_to_kills(tmp_path):
    result = kills.run(tmp_path, 3, seed=1)
    assert result["acknowledged"] > 0
    assert [result[k] for k in ("lost", "extra", "wrong_requests", "left_in_journal")] == [0] * 4


@pytest.mark.slow
def test_sigterm_drains_and_a_late_span_corrects_its_request_after_a_restart(tmp_path, cli):
    root, child = otlp_spans([100], hours_ago=1)
    with serving(tmp_path, "--no-dashboard") as server:
        assert send(server, [child]).status_code == 200
    assert server.process.returncode == 0
    assert not list(tmp_path.glob("*.journal/*"))
    assert server.sql("SELECT accepted, incomplete FROM health") == [(1, 1)]

    with serving(tmp_path, "--no-dashboard") as server:
        send(server, [root, child, root | {"spanId": "00" * 8}])
        eventually(lambda: health(server)["accepted"] == 2)
        assert server.sql("SELECT incomplete FROM health") == [(0,)]
        steps = server.sql("SELECT action, step, critical_ms FROM request_steps ORDER BY ALL")
        assert steps == [("ask", "auth", 50), ("ask", "other", 50)]
        assert health(server)["refused_because"] == {"has no valid span id": 1}
        metrics = httpx.get(f"{server.url}/metrics", trust_env=False, timeout=60).text
        assert "tailgate_spans_duplicate_total 1.0" in metrics
        assert "tailgate_disk_free_bytes " in metrics

        assert cli("backup", "copy.duckdb").code == 0
        assert connect(tmp_path / "copy.duckdb").sql("SELECT count(*) FROM spans").item() == 2
        assert httpx.post(f"{server.url}/api/backup", json={}, trust_env=False).status_code == 403


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.slow
def test_a_full_disk_turns_senders_away_until_there_is_room(server):
    def limit_files(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    replies = []

    def status():
        replies.append(send(server, otlp_spans([10] * 50)))
        return replies[-1].status_code

    limit_files(100_000)
    eventually(lambda: status() == 503 and "store cannot" in (health(server)["problem"] or ""), 60)
    assert replies[-1].headers["Retry-After"] == "1"
    assert export(server, as_protobuf(otlp_spans([5]))) == "UNAVAILABLE"
    limit_files(resource.RLIM_INFINITY)
    eventually(lambda: status() == 200, 60)
    acknowledged = 100 * sum(reply.status_code == 200 for reply in replies)
    eventually(lambda: server.sql("SELECT count(*) FROM spans") == [(acknowledged,)])

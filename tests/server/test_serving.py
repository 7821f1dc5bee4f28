import json
import socket

import httpx
import pytest

from tests.support.otlp import as_json, otlp_spans
from tests.support.processes import eventually, serving, tailgate


def send(server, spans):
    headers = {"Content-Type": "application/json"}
    url = f"{server.otlp_http_url}/v1/traces"
    httpx.post(url, content=as_json(spans), headers=headers, timeout=30).raise_for_status()


def test_commands_go_through_the_server_and_agree_with_the_file(cli, tmp_path):
    (tmp_path / "t.json").write_bytes(as_json(otlp_spans([10, 20] * 100)))
    with serving(tmp_path, "--no-dashboard") as server:
        assert [cli(*command).code for command in (["import", "t.json"], ["init"], ["check"])] == [
            0
        ] * 3
        eventually(lambda: cli("rebuild").code == 0)
        served = cli("report", "--format", "json").out
        assert cli("report", "--format", "json", "--url", server.url, "--db", "x").out == served
        query = {"sql": "SELECT verdict FROM budget_status WHERE step IS NULL"}
        assert httpx.post(f"{server.url}/api/query", json=query).json() == [{"verdict": "ok"}]
        assert httpx.post(f"{server.url}/api/import", content=b"").status_code == 403
    assert server.process.returncode == 0
    assert cli("report", "--format", "json").out == served
    assert json.loads(served)["requests"] == 200


def test_a_batch_delivered_three_times_across_a_kill_counts_once(tmp_path):
    spans = otlp_spans([10, 20, 30])
    with serving(tmp_path, "--no-dashboard") as server:
        send(server, spans)
        send(server, spans + otlp_spans([40]))
        server.process.kill()
    with serving(tmp_path, "--no-dashboard") as server:
        send(server, spans)
        durations = server.sql("SELECT duration_ms FROM requests ORDER BY ALL")
    assert durations == [(10,), (20,), (30,), (40,)]


@pytest.mark.slow
def test_edits_apply_while_serving_and_a_broken_one_keeps_the_last_good_budgets(tmp_path):
    def ask(sql):
        return httpx.post(f"{server.url}/api/query", json={"sql": sql}, timeout=30).json()

    budgets = tmp_path / "budgets.toml"
    with serving(tmp_path, "--no-dashboard") as server:
        send(server, otlp_spans([10], step="lookup"))
        budgets.write_text('[actions.ask]\np95 = "1s"\n[[rules]]\nspan = "look*"\nstep = "cache"')
        eventually(lambda: ask("FROM request_steps WHERE step = 'cache'"))
        budgets.write_text("[actions.ask]\np95 = 2000")
        eventually(lambda: "has no unit" in server.log)
        assert ask("SELECT target FROM budgets") == [{"target": 1000}]


def test_a_busy_port_gets_one_line_and_leaves_no_store(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        ports = ["--port", 0, "--otlp-http-port", 0, "--otlp-grpc-port", busy.getsockname()[1]]
        result = tailgate("serve", *ports, cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "--otlp-grpc-port" in result.stderr
    assert not list(tmp_path.iterdir())

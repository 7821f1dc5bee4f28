import json
import os
import signal
import subprocess
import sys

import pytest

from tailgate_cli.gate.child import Interrupted, Interruption
from tailgate_server.process import on_stop_signals
from tests.support.processes import COMMAND, environment

SDK = """
import tailgate
print("hello")
for _ in range(100):
    with tailgate.action("chat", p95="30s"):
        pass
"""
STOCK = """
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
for name, kind in (("grpc", grpc), ("http", http)):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(kind.OTLPSpanExporter()))
    provider.get_tracer("app").start_span(name).end()
"""


def run(cli, script, *options):
    return cli("run", *options, "--", sys.executable, "-c", script)


def test_the_command_is_judged_and_leaves_stdout_and_the_users_store_alone(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("TAILGATE_DB", "mine.duckdb")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    result = run(cli, SDK, "--format", "json")
    assert (result.code, json.loads(result.out)["budgets"][0]["requests"]) == (0, 100)
    assert "hello" in result.err
    assert list(tmp_path.iterdir()) == []


def test_stock_exporters_of_both_kinds_arrive(cli, budgets):
    budgets('[actions.grpc]\nmax = "30s"\n[actions.http]\nmax = "30s"')
    result = run(cli, STOCK, "--format", "json")
    assert [row["requests"] for row in json.loads(result.out)["budgets"]] == [1, 1]


def test_earlier_requests_in_a_kept_store_pass_nothing(cli, fill, budgets):
    budgets('[actions.chat]\np95 = "30s"')
    fill(100)
    silent = run(cli, "pass", "--db", "tailgate.duckdb")
    assert (silent.code, "sent no spans" in silent.out) == (3, True)
    kept = run(cli, SDK, "--db", "tailgate.duckdb", "--format", "json")
    assert json.loads(kept.out)["requests"] == 100
    assert json.loads(cli("check", "--format", "json").out)["requests"] == 400


def test_a_failing_command_fails_the_run_and_saves_no_baseline(cli, tmp_path):
    result = run(cli, SDK + "raise SystemExit(7)", "--save-baseline", "b.parquet", "--junit", "j")
    assert (result.code, "exited with code 7" in result.out) == (1, True)
    assert 'failures="1"' in (tmp_path / "j").read_text()
    assert not (tmp_path / "b.parquet").exists()
    assert cli("run", "--", "no such program").code == 2


@pytest.mark.parametrize("number", [2, 15])
@pytest.mark.slow
def test_a_signal_ends_the_command_and_cleans_up(tmp_path, number):
    script = "import os, time; print(os.getpid(), flush=True); time.sleep(100)"
    with subprocess.Popen(
        [*COMMAND, "run", "--", sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment(TMPDIR=str(tmp_path)),
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        child = int(process.stdout.readline())
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
    assert list(tmp_path.iterdir()) == []


def test_a_signal_while_the_command_starts_ends_it_too(monkeypatch):
    started, start = [], subprocess.Popen

    def start_and_signal(*arguments, **options):
        started.append(start(*arguments, **options))
        signal.raise_signal(signal.SIGTERM)
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", start_and_signal)
    interruption = Interruption()
    with pytest.raises(Interrupted), on_stop_signals(interruption.handle):
        interruption.run(["sleep", "20"], environment(), to_stderr=False)
    assert started[0].returncode == -signal.SIGTERM

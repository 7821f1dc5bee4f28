"""Servers on a lake, as whole processes or within this one."""

import os
import shutil
import signal
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psutil
import pytest
from distributed import Security
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tailgate_analysis import connect
from tailgate_budgets import BudgetsFile
from tailgate_cluster.jobs import coordinator
from tailgate_cluster.serving import lease
from tailgate_cluster.workers import NoWorkers
from tailgate_cluster.workers.on_dask import DaskWorkers
from tailgate_demo.processes import Processes, free_ports
from tailgate_server.monitor import loop
from tailgate_server.running import Settings, running
from tailgate_server.settings import Role
from tailgate_sql.files import LakeUrl
from tailgate_sql.query import QueryError
from tests.collector.pipeline.sending import send
from tests.server.monitor.receiver import receiving, until
from tests.support.otlp import as_json, otlp_spans
from tests.support.processes import environment, eventually, serving, tailgate
from tests.support.spans import span, traffic

COUNTS = "SELECT count(*), count(DISTINCT span_id) FROM spans"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_REST_PER_WORK", 0)
    monkeypatch.setattr(loop, "_LEAST_REST_S", 0)
    monkeypatch.setattr(coordinator, "_ROUND_EVERY_S", 0)

    def start(*roles, budgets=""):
        (path := tmp_path / "budgets.toml").write_text(budgets)
        place, named = LakeUrl.parse(tmp_path / "lake"), frozenset(roles or Role)
        return running(Settings(place, BudgetsFile(path), dashboard=False, roles=named))

    return start


@pytest.mark.slow
def test_on_dask_nothing_is_lost_when_a_worker_or_the_whole_server_is_killed(tmp_path):
    env = environment(TAILGATE_CACHE=str(tmp_path / "cache"))
    options = ("--lake", "lake", "--workers", "1", "--no-dashboard")
    with serving(tmp_path, *options, env=env) as server:
        exporter = OTLPSpanExporter(server.otlp_grpc_address, insecure=True)
        (provider := TracerProvider()).add_span_processor(BatchSpanProcessor(exporter))
        with (tracer := provider.get_tracer("stock")).start_as_current_span("ask"):
            tracer.start_span("auth").end()
        provider.shutdown()
        assert connect(url=server.url).sql(COUNTS).row(0) == (2, 2)

        children = psutil.Process(server.process.pid).children()
        (worker,) = (each for each in children if "spawn_main" in " ".join(each.cmdline()))
        worker.kill()
        spans = otlp_spans([10] * 5)
        assert send(server, spans[1::2]).is_success
        assert connect(url=server.url).sql(COUNTS).row(0) == (7, 7)

        assert send(server, spans).is_success
        server.process.kill()
    assert tailgate("maintain", "--lake", "lake", cwd=tmp_path, env=env).returncode == 0
    lake = connect(lake=tmp_path / "lake")
    assert lake.sql(COUNTS).row(0) == (12, 12)
    assert lake.actions()["requests"].to_list() == [6]


def test_of_two_dashboards_one_alerts_and_the_other_takes_over(serve, lake, monkeypatch):
    monkeypatch.setattr(lease, "_POLL_S", 0.05)
    with receiving() as hook, ExitStack() as first:
        budgets = '[actions.ask]\np95 = "100ms"\n'
        budgets += f'[[alerts]]\ntype = "webhook"\nurl = "{hook.url}"\non = "breach"'
        sender = first.enter_context(serve(Role.DASHBOARD, budgets=budgets))
        with serve(Role.DASHBOARD, budgets=budgets) as other:
            lake.store(traffic([span("ask", 0, 300)] * 30, apart_ms=6000))
            for each in (sender, other):
                until(lambda: (seen := each.monitor.latest) and seen.scope.requests)  # noqa: B023
            until(lambda: hook.posts and not sender.monitor._records.load()[1])
            assert other.monitor.alerter is None
            first.close()
            until(lambda: other.monitor.alerter and other.monitor.alerter.state.open)
            lake.store(traffic([span("ask", 0, 50)] * 2000))
            until(lambda: len(hook.posts) > 1)
    assert [post.body["status"] for post in hook.posts] == ["firing", "resolved"]


def test_a_lease_that_is_not_renewed_lapses_before_another_takes_it(lake, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(lease, "time", type("", (), {"monotonic": lambda: now[0]}))
    stalled, other = (lease.Lease(lake.catalog.objects) for _ in range(2))
    stalled._look()
    for _ in range(25):
        other._look()
        assert stalled.term is None or other.term is None
        now[0] += 1
    assert (stalled.term, other.term) == (None, 1)
    with pytest.raises(lease.LakeError, match="taken over"):
        stalled.change(lambda shared: shared.outbox.append((1, "hook", "{}")))
    assert other.read().outbox == []


def test_users_sql_reaches_the_views_and_nothing_else(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush-hush")
    with serve() as server:
        assert send(server, otlp_spans([10])).is_success
        sql = connect(url=server.url).sql
        assert sql("SELECT name FROM spans ORDER BY 1")["name"].to_list() == ["ask", "auth"]
        for query in (
            f"FROM read_parquet('{tmp_path}/lake/spans/*.parquet')",
            f"FROM '{next((tmp_path / 'lake/spans').glob('*.parquet'))}'",
            f"FROM read_text('{tmp_path}/budgets.toml')",
            f"FROM delta_scan('{tmp_path}/lake/spans')",
            "FROM duckdb_secrets()",
            "SELECT getenv('AWS_SECRET_ACCESS_KEY')",
            "SELECT current_setting('s3_secret_access_key')",
            "DELETE FROM _requests",
        ):
            with pytest.raises(QueryError):
                sql(query)
        # A hint that a user forges is not run by the tasks that have the keys.
        assert sql("FROM requests WHERE status != 'hint: error(''ran'')'").height == 1
        (worker,) = (p for p in psutil.Process().children() if "query.worker" in str(p.cmdline()))
        assert "hush-hush" not in str(worker.environ())


def test_health_says_when_nothing_stores_the_spans(serve, monkeypatch):
    monkeypatch.setattr("tailgate_cluster.health._PATIENCE_S", 0)
    with serve(Role.RECEIVE, Role.DASHBOARD) as server:
        assert send(server, otlp_spans([10])).is_success

        def health():
            return httpx.get(f"{server.url}/healthz", trust_env=False).json()

        eventually(lambda: health()["status"] == "behind")
        assert (health()["waiting_spans"], "`attribute`" in health()["problem"]) == (2, True)
        with serve(Role.ATTRIBUTE):
            eventually(lambda: health()["status"] == "ok" and health().get("accepted") == 2)


@pytest.mark.slow
def test_run_keeps_its_spans_in_a_lake(tmp_path):
    (tmp_path / "budgets.toml").write_text('[actions.ask]\np95 = "10s"')
    app = "import tailgate as t\nt.init()\nfor _ in range(200):\n  with t.action('ask'): pass"
    env = environment(TAILGATE_CACHE=str(tmp_path / "cache"))
    done = tailgate("run", "--lake", "lake", sys.executable, "-c", app, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert connect(lake=tmp_path / "lake").sql(COUNTS).row(0) == (200, 200)


def test_on_real_s3(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.prefix, 'seaweedfs/bin')}")
    if not shutil.which("weed"):
        pytest.skip("there is no `weed` on PATH")
    spans = otlp_spans([10] * 5)
    (tmp_path / "roots.json").write_bytes(as_json(spans[::2]))
    with closing(Processes(tmp_path)) as processes:
        url = processes.start_object_store()
        env = processes.environment | processes.variables
        options = ("--lake", url, "--workers", "0", "--no-dashboard")
        with serving(tmp_path, *options, env=env) as server:
            assert send(server, spans[1::2]).is_success
            imported = tailgate("import", "roots.json", "--lake", url, cwd=tmp_path, env=env)
            assert "5 new" in imported.stdout, imported.stderr
            rows = connect(url=server.url).sql("SELECT step FROM request_steps WHERE step = 'auth'")
            assert len(rows) == 5

            processes.running["object-store"].send_signal(signal.SIGKILL)
            time.sleep(0.2)
            assert send(server, spans).status_code == 503


@pytest.mark.slow
def test_a_scheduler_with_tls_takes_only_those_with_its_certificate(tmp_path):
    keys = Security.temporary()
    (pem := tmp_path / "dask.pem").write_text(keys.tls_client_cert + keys.tls_client_key)
    prefix, address = "DASK_DISTRIBUTED__COMM__TLS__", f"tls://127.0.0.1:{free_ports(1)[0]}"
    names = ["CA_FILE", *(f"{role}__CERT" for role in ("SCHEDULER", "WORKER", "CLIENT"))]
    with closing(Processes(tmp_path)) as processes:
        processes.variables |= {prefix + name: str(pem) for name in names}
        for role in ("scheduler", "worker"):
            processes.serve(role, "--role", role, "--scheduler", address)
        options = ("--lake", "lake", "--scheduler", address, "--no-dashboard")
        with serving(tmp_path, *options, env=processes.environment | processes.variables) as server:
            assert send(server, otlp_spans([10])).is_success
            assert connect(url=server.url).sql(COUNTS).row(0) == (2, 2)
        with (
            closing(DaskWorkers(address, Security.temporary())) as stranger,
            pytest.raises(NoWorkers),
        ):
            stranger.width()

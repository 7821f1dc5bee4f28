"""`tailgate serve` on the release's store: routes, metrics, its journal and its unsent alert."""

import json
import sys
import time
from itertools import chain

import httpx
import pyarrow as pa
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from prometheus_client.parser import text_string_to_metric_families

from tailgate_analysis import connect
from tests.compat import simulated_traffic
from tests.compat.harness import (
    ANY,
    assert_as_released,
    batch,
    eventually,
    execute,
    keys_of,
    serving,
    tailgate,
)

TOKEN, INGEST_TOKEN = "a-token-for-reading", "a-token-for-sending"
ORIGIN = "https://app.example.com"
PAGES = ["", "action", "profile", "regressions", "requests", "whatif", "load", "frontier", "sql"]


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def server(shared_frozen, webhook):
    line = (
        "serve --db tailgate.duckdb --budgets budgets.toml --host 127.0.0.1 --dashboard "
        f"--allow-host tailgate.example.com --cors-origin {ORIGIN}"
    )
    tokens = {"TAILGATE_TOKEN": TOKEN, "TAILGATE_INGEST_TOKEN": INGEST_TOKEN}
    with serving(shared_frozen, line, COMPAT_HOOK_URL=webhook.url, **tokens) as running:
        yield running


@pytest.fixture(scope="module")
def http():
    with httpx.Client(headers=bearer(TOKEN), trust_env=False, timeout=120) as client:
        yield client


def stored(server, condition):
    return connect(url=server.url, token=TOKEN).sql(f"FROM requests WHERE {condition}")


def test_the_journal_is_stored(server):
    condition = f"trace_id BETWEEN '{9000:032x}' AND '{9004:032x}'"
    eventually(lambda: stored(server, condition).height == 5)


def test_the_unsent_alert_is_sent_and_then_ended(server, webhook):
    first = eventually(lambda: webhook.messages)[0]
    assert first["status"] == "firing"
    assert_as_released("server", "unsent alert", first | {"url": ANY})

    def ended():
        alerts = (alert for message in webhook.messages for alert in message["alerts"])
        return {alert["id"] for alert in alerts if alert["ended_at"]}

    eventually(lambda: ended() >= {alert["id"] for alert in first["alerts"]})


def test_query(server, http):
    url, asked = (
        f"{server.url}/api/query",
        {"sql": "SELECT ? AS n", "parameters": [7], "seconds": 99},
    )
    assert http.post(url, json=asked).json() == [{"n": 7}]
    arrow = http.post(url, json=asked, headers={"accept": "application/vnd.apache.arrow.stream"})
    assert pa.ipc.open_stream(arrow.content).read_all().to_pylist() == [{"n": 7}]
    refused = http.post(url, json={"sql": "DELETE FROM requests"})
    assert refused.status_code == 400
    assert refused.json()["error"]


def test_status_codes(server, http):
    query, traces = f"{server.url}/api/query", f"{server.http}/v1/traces"
    replies = {f"/{page}": http.get(f"{server.url}/{page}") for page in [*PAGES, "setup"]}
    for route in ("import", "backup", "rebuild"):
        replies[f"/api/{route}"] = http.post(f"{server.url}/api/{route}", json={})
    replies |= {
        "/metrics on the OTLP port": http.get(f"{server.http}/metrics"),
        "a query as text": http.post(query, content="SELECT 1"),
        "a query with the ingest token": http.post(query, json={}, headers=bearer(INGEST_TOKEN)),
        "spans with a wrong token": http.post(traces, json={}, headers=bearer("wrong")),
        "spans from the allowed site": http.post(traces, json={}, headers={"origin": ORIGIN}),
        "spans from another": http.post(traces, json={}, headers={"origin": "https://example.org"}),
        "the allowed host": http.get(server.url, headers={"host": "tailgate.example.com"}),
    }
    codes = {name: reply.status_code for name, reply in replies.items()}
    assert_as_released("server", "status codes", codes)


def test_healthz(server, http):
    def health():
        figures = http.get(f"{server.http}/healthz").json()
        return "accepted" in figures and figures

    assert eventually(health)["status"] == "ok"
    assert_as_released("server", "/healthz", keys_of(health()))


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_stock_exporters(server, protocol):
    headers = bearer(INGEST_TOKEN)
    if protocol == "http":
        exporter = HttpExporter(f"{server.http}/v1/traces", headers=headers, timeout=120)
    else:
        exporter = GrpcExporter(server.grpc, insecure=True, headers=headers, timeout=120)
    provider = TracerProvider(resource=Resource({"tailgate.simulated": True}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("compat").start_span("x", attributes={"tailgate.action": protocol}).end()
    provider.shutdown()
    eventually(lambda: stored(server, f"action = '{protocol}'").height == 1)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_the_sdk_sends(server, protocol):
    endpoint = f"http://{server.grpc}" if protocol == "grpc" else server.http
    done = execute(server.folder, sys.executable, "sdk_sender.py", endpoint, protocol, INGEST_TOKEN)
    assert done.returncode == 0, done.stderr
    condition = f"trace_id = '{done.stdout.strip()}' AND (scores ->> 'late') IS NOT NULL"
    request = eventually(lambda: stored(server, condition).to_dicts())[0]
    names = ("action", "service", "release", "environment", "simulated", "cold_start", "weight")
    assert [request[name] for name in names] == ["sent", "sender", "v3", "test", True, True, 1]
    assert json.loads(request["scores"]) == {"early": 1, "late": 0.5}


def test_commands_go_through_the_server(server):
    spans = simulated_traffic.export("v1", simulated_traffic.search(9500, 0))
    (server.folder / "spans.json").write_text(json.dumps(spans))
    lines = ["import spans.json --release v0", "backup copy.duckdb", "check --release v1"]
    for code, _, err in batch(server.folder, lines).values():
        assert code == 0, err
    assert connect(server.folder / "copy.duckdb").requests(release="v0").height == 1
    line = f"sql 'SELECT 1 AS n' --url {server.url} --db absent.duckdb --format json"
    assert json.loads(tailgate(server.folder, line, TAILGATE_TOKEN=TOKEN)) == [{"n": 1}]


def test_metrics(server, http):
    """Fresh traffic with a regression brings out the metrics of verdicts and alerts."""
    age_ms = (time.time() - simulated_traffic.START_S) * 1000
    for release, first, search_ms in (("v4", 20_000, 60), ("v5", 21_000, 2000)):
        start_ms = age_ms - (3_000_000 if release == "v4" else 1_500_000)
        chats = (
            simulated_traffic.chat(first + n, start_ms + n * 2500, search_ms) for n in range(500)
        )
        spans = simulated_traffic.export(release, chain.from_iterable(chats))
        http.post(f"{server.http}/v1/traces", json=spans).raise_for_status()
    invalid = simulated_traffic.span(0, 0, "without ids", age_ms, 1, {})
    http.post(f"{server.http}/v1/traces", json=simulated_traffic.export("v5", [invalid]))

    def metrics():
        found = {}
        for family in text_string_to_metric_families(http.get(f"{server.url}/metrics").text):
            for sample in family.samples:
                found[sample.name] = {"type": family.type, "labels": keys_of(sample.labels)}
        last = ("regression_change_seconds", "spans_refused_total", "alerts_firing")
        return all(f"tailgate_{name}" in found for name in last) and found

    assert_as_released("server", "/metrics", eventually(metrics))

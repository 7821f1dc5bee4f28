"""What senders other than Tailgate's SDK do, and what the collector counts of those it refuses."""

import base64

import grpc
import httpx
import pytest

from tests.support.otlp import as_protobuf, otlp_spans
from tests.support.processes import environment, serving

TOKEN = "read-0123456789abcdef"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    env = environment(TAILGATE_TOKEN=TOKEN)
    with serving(tmp_path_factory.mktemp("senders"), "--no-dashboard", env=env) as running:
        yield running


def post(server, path, headers, body=b""):
    headers = {"Content-Type": "application/x-protobuf"} | headers
    url = server.otlp_http_url + path
    return httpx.post(url, content=body, headers=headers, trust_env=False, timeout=60)


def password(secret):
    return {"Authorization": "Basic " + base64.b64encode(f"public:{secret}".encode()).decode()}


@pytest.mark.parametrize(
    ("path", "headers"),
    [("/api/public/otel/v1/traces", password(TOKEN)), ("/otel/v1/traces", {"x-api-key": TOKEN})],
)
def test_vendors_sdks_post_to_their_own_paths_with_their_own_keys(server, path, headers):
    (before,) = server.sql("SELECT count(*) FROM spans")[0]
    reply = post(server, path, headers, as_protobuf(otlp_spans([5])))
    assert (reply.status_code, reply.headers["tailgate-collector"]) == (200, "1")
    assert server.sql("SELECT count(*) FROM spans")[0][0] > before
    assert httpx.get(f"{server.otlp_http_url}/metrics", headers=headers).status_code == 401


@pytest.mark.parametrize(("path", "service"), [("metrics", "Metrics"), ("logs", "Logs")])
def test_metrics_and_logs_are_taken_quietly(server, path, service):
    assert post(server, f"/v1/{path}", BEARER, b"\n\0").status_code == 200
    with grpc.insecure_channel(server.otlp_grpc_address) as channel:
        method = f"/opentelemetry.proto.collector.{path}.v1.{service}Service/Export"
        metadata = [("authorization", BEARER["Authorization"])]
        assert channel.unary_unary(method)(b"\n\0", metadata=metadata, timeout=60) == b""


def test_refused_exports_and_unsampled_requests_are_counted(server):
    for headers in ({}, password("wrong"), {"Authorization": "Basic ?"}):
        assert post(server, "/v1/traces", headers).status_code == 401
    assert post(server, "/v1/traces", BEARER, b"\xff\xff").status_code == 400
    assert post(server, "/v1/traces", BEARER | {"tailgate-unsampled": "12"}).status_code == 200
    assert server.sql("""
        SELECT refused_because ->> 'exports without a valid token',
            refused_because ->> 'exports that could not be read', unsampled FROM health
    """) == [("3", "1", 12)]

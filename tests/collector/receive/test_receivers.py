import gzip
import zlib

import grpc
import httpx
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.otlp import as_json, as_protobuf, otlp_spans
from tests.support.processes import serving

JSON, PROTOBUF = "application/json", "application/x-protobuf"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("receivers"), "--no-dashboard") as running:
        yield running


def post(server, body, media_type=PROTOBUF, encoding="identity"):
    headers = {"Content-Type": media_type, "Content-Encoding": encoding}
    return httpx.post(
        f"{server.otlp_http_url}/v1/traces", content=body, headers=headers, timeout=30
    )


def stored(server, action):
    return server.sql(f"SELECT duration_ms FROM requests WHERE action = '{action}'")


@pytest.mark.parametrize("transport", ["http", "http-gzip", "grpc", "grpc-gzip"])
def test_stock_clients_deliver(server, transport):
    url, address = f"{server.otlp_http_url}/v1/traces", server.otlp_grpc_address
    exporter = {
        "http": lambda: over_http.OTLPSpanExporter(url),
        "http-gzip": lambda: over_http.OTLPSpanExporter(url, compression=Compression.Gzip),
        "grpc": lambda: over_grpc.OTLPSpanExporter(address, insecure=True),
        "grpc-gzip": lambda: over_grpc.OTLPSpanExporter(
            address, insecure=True, compression=grpc.Compression.Gzip
        ),
    }[transport]()
    provider = TracerProvider(
        resource=Resource({"service.name": transport, "service.version": "7"})
    )
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("ask"), tracer.start_as_current_span("auth"):
        pass
    provider.shutdown()
    steps = server.sql(
        "SELECT r.release, step FROM requests AS r JOIN request_steps USING (trace_id, span_id) "
        f"WHERE service = '{transport}' ORDER BY step"
    )
    assert steps == [("7", "auth"), ("7", "other")]


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)],
)
def test_json_is_answered_in_kind(server, encoding, compress):
    body = compress(as_json(otlp_spans([12.5], action=encoding)))
    response = post(server, body, f"{JSON}; charset=utf-8", encoding)
    assert (response.status_code, response.json()) == (200, {})
    assert stored(server, encoding) == [(12.5,)]


def test_one_bad_span_is_refused_and_the_rest_are_kept(server):
    spans = otlp_spans([5, 6], action="partly")
    spans[1]["endTimeUnixNano"] = spans[1]["startTimeUnixNano"] - 1
    partial = ExportTraceServiceResponse.FromString(post(server, as_protobuf(spans)).content)
    assert partial.partial_success.rejected_spans == 1
    assert "ends before it starts" in partial.partial_success.error_message
    assert sorted(stored(server, "partly")) == [(5,), (6,)]


def test_an_empty_request_succeeds(server):
    assert (post(server, b"").status_code, post(server, b"{}", JSON).status_code) == (200, 200)


def test_refusals_follow_the_protocol(server):
    undecodable = post(server, b"\xff\xff\xff")
    assert (undecodable.status_code, Status.FromString(undecodable.content).code) == (400, 3)
    assert post(server, b"plain", encoding="gzip").status_code == 400
    assert post(server, b"x", "text/plain").status_code == 415
    assert post(server, gzip.compress(bytes(65 * 2**20), 1), encoding="gzip").status_code == 413
    assert httpx.get(f"{server.otlp_http_url}/v1/traces").status_code == 405
    assert httpx.get(f"{server.otlp_http_url}/healthz").json()["status"] == "ok"


def test_grpc_refuses_what_it_cannot_decode(server):
    with grpc.insecure_channel(server.otlp_grpc_address) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        with pytest.raises(grpc.RpcError) as refusal:
            export(b"\xff\xff\xff", timeout=30)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT

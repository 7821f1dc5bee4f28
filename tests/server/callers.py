"""Ways to call a server that a test started, always over loopback."""

import grpc
import httpx

from tests.support.otlp import as_protobuf, otlp_spans

PROTOBUF = "application/x-protobuf"
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def bearer(token):
    return {"authorization": f"Bearer {token}"} if token else {}


def send(server, body=None, headers=()):
    return httpx.post(
        f"{server.otlp_http_url}/v1/traces",
        content=as_protobuf(otlp_spans([5])) if body is None else body,
        headers={"content-type": PROTOBUF, **dict(headers)},
        timeout=60,
    )


def ask(server, sql="SELECT 1 AS one", headers=None, **options):
    body = {"sql": sql, **options}
    return httpx.post(f"{server.url}/api/query", json=body, headers=headers, timeout=90)


def export(server, body=b"", token=None, **options):
    """The name of the gRPC status."""
    with grpc.insecure_channel(server.otlp_grpc_address) as channel:
        try:
            channel.unary_unary(_EXPORT)(body, 60, tuple(bearer(token).items()), **options)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"

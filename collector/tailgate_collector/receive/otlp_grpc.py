"""OTLP over gRPC. The handler takes the raw bytes, which are decoded as any other protobuf."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.rpc import code_pb2, error_details_pb2, status_pb2

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.limits import MAX_BODY_BYTES
from tailgate_collector.pipeline import deliveries
from tailgate_collector.pipeline.queue import Collector, Unavailable
from tailgate_collector.receive import intake
from tailgate_collector.receive.replies import RETRY_AFTER_S, acknowledgement

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_DISCARDED = (
    "opentelemetry.proto.collector.metrics.v1.MetricsService",
    "opentelemetry.proto.collector.logs.v1.LogsService",
)
_NO_TOKEN = "this server needs a token; send `authorization: Bearer TOKEN`"
_BODY_S = 60
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_BODY_BYTES,
    "grpc.so_reuseport": 0,
    "grpc.max_allowed_incoming_connections": 1000,
    "grpc.server_handshake_timeout_ms": 10_000,
    "grpc.max_connection_idle_ms": 60_000,
    "grpc.max_concurrent_streams": 16,
    # With a fixed window, a call that waits for a worker holds this much of its body at most.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 256 * 1024,
}


def create_server(ingest: Collector, may_ingest: Callable[[bytes], bool]) -> grpc.Server:
    """`may_ingest` judges a call's `authorization`."""

    def has_token(context: grpc.ServicerContext) -> bool:
        return may_ingest(dict(context.invocation_metadata()).get("authorization", "").encode())

    def discard(_: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if not has_token(context):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, _NO_TOKEN)
        return b""

    def export(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if not has_token(context):
            ingest.queue.count(refused_export=intake.NO_TOKEN)
            context.abort(grpc.StatusCode.UNAUTHENTICATED, _NO_TOKEN)
        try:
            body = _first(messages, context)
            delivery = intake.accept(ingest.queue, deliveries.from_protobuf, body, "identity")
        except DecodeError as error:
            ingest.queue.count(refused_export=intake.reason_for(error))
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except Unavailable as error:
            context.set_trailing_metadata(_retry_trailers(str(error)))
            context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        return bytes(acknowledgement(delivery).SerializeToString())

    # On the wire this is the same as a unary call, but the token is judged before the body is read.
    handlers = [
        grpc.method_handlers_generic_handler(
            service, {"Export": grpc.stream_unary_rpc_method_handler(method)}
        )
        for service, method in ({_SERVICE: export} | dict.fromkeys(_DISCARDED, discard)).items()
    ]
    return grpc.server(
        ThreadPoolExecutor(ingest.queue.senders, "tailgate-grpc"),
        handlers,
        options=list(_OPTIONS.items()),
    )


def _first(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
    """A sender that stalls with no deadline of its own must not keep a worker."""
    timeout = threading.Timer(_BODY_S, context.cancel)
    if context.time_remaining() > _BODY_S:
        timeout.start()
    try:
        return next(messages)
    except StopIteration:
        raise DecodeError("the call has no message; send an ExportTraceServiceRequest") from None
    finally:
        timeout.cancel()


def _retry_trailers(reason: str) -> tuple[tuple[str, bytes], ...]:
    retry = error_details_pb2.RetryInfo()
    retry.retry_delay.seconds = RETRY_AFTER_S
    status = status_pb2.Status(code=code_pb2.UNAVAILABLE, message=reason)
    status.details.add().Pack(retry)
    # The specification names the first; Python's exporter reads only the second.
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    )

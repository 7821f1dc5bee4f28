"""OTLP over gRPC. The handler takes the raw bytes, which are decoded as any other protobuf."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.rpc import code_pb2, error_details_pb2, status_pb2

from tailgate_collector import deliveries
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.limits import MAX_BODY_BYTES
from tailgate_collector.inbox import Unavailable
from tailgate_collector.ingest import Ingest
from tailgate_collector.receive.replies import RETRY_AFTER_S, acknowledgement

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_WORKERS = 4


def create_server(ingest: Ingest) -> grpc.Server:
    def export(body: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            delivery = deliveries.from_protobuf(body)
            ingest.inbox.put(delivery)
        except DecodeError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except Unavailable as error:
            context.set_trailing_metadata(_retry_trailers(str(error)))
            context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        return bytes(acknowledgement(delivery).SerializeToString())

    handlers = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    return grpc.server(
        ThreadPoolExecutor(_WORKERS, "tailgate-grpc"),
        [grpc.method_handlers_generic_handler(_SERVICE, handlers)],
        options=[("grpc.max_receive_message_length", MAX_BODY_BYTES), ("grpc.so_reuseport", 0)],
    )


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

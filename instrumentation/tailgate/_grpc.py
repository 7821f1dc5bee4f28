"""OTLP over gRPC."""

from pathlib import Path

import grpc

from tailgate._config import Destination
from tailgate._transport import SendError

_RETRY_GRPC = "CANCELLED DEADLINE_EXCEEDED ABORTED OUT_OF_RANGE UNAVAILABLE DATA_LOSS"
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class GrpcTransport:
    def __init__(self, destination: Destination) -> None:
        compression = grpc.Compression.Gzip if destination.gzip else None
        options = [("grpc.max_reconnect_backoff_ms", 2000)]  # the default is two minutes
        if destination.url.lower().startswith("https"):
            files = destination.certificate, destination.client_key, destination.client_certificate
            tls = grpc.ssl_channel_credentials(
                *(Path(f).read_bytes() if f else None for f in files)
            )
            self._channel = grpc.secure_channel(destination.address, tls, options, compression)
        else:
            self._channel = grpc.insecure_channel(destination.address, options, compression)
        self._export = self._channel.unary_unary(_EXPORT)
        self._destination = destination

    def send(self, request: bytes) -> bytes:
        metadata = tuple(self._destination.headers.items())
        try:
            return bytes(self._export(request, self._destination.timeout_s, metadata))
        except grpc.RpcError as error:
            code = error.code().name
            hinted = any("retryinfo" in key for key, _ in error.trailing_metadata() or ())
            raise SendError(
                f"gRPC {code}",
                retry=code in _RETRY_GRPC.split() or hinted,
                absent="failed to connect" in (error.details() or ""),
            ) from None

    def close(self) -> None:
        self._channel.close()

"""One OTLP request, over HTTP or gRPC."""

import base64
import gzip
import http.client
import ssl
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from tailgate._config import Destination

_RETRY_HTTP = (429, 502, 503, 504)
_RETRY_GRPC = "CANCELLED DEADLINE_EXCEEDED ABORTED OUT_OF_RANGE UNAVAILABLE DATA_LOSS"
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_MAX_RESPONSE = 1 << 16


class SendError(Exception):
    def __init__(
        self, reason: str, *, retry: bool, absent: bool = False, wait_s: float = 0
    ) -> None:
        super().__init__(reason)
        self.retry = retry
        self.absent = absent  # nothing listens there, so a flush need not wait
        self.wait_s = wait_s


class Transport(Protocol):
    def send(self, request: bytes) -> bytes:
        """Return the response's body, or raise SendError."""

    def close(self) -> None: ...


def connect(destination: Destination) -> Transport:
    return GrpcTransport(destination) if destination.grpc else HttpTransport(destination)


class HttpTransport:
    def __init__(self, destination: Destination) -> None:
        url, timeout = urlsplit(destination.url), destination.timeout_s
        self._gzip = destination.gzip
        self._path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._headers = {**destination.headers, "content-type": "application/x-protobuf"}
        if self._gzip:
            self._headers["content-encoding"] = "gzip"
        if url.username:
            login = unquote(f"{url.username}:{url.password or ''}").encode()
            self._headers.setdefault("authorization", f"Basic {base64.b64encode(login).decode()}")
        self._connection = http.client.HTTPConnection(destination.address, timeout=timeout)
        if url.scheme == "https":
            tls = ssl.create_default_context(cafile=destination.certificate or None)
            if destination.client_certificate:
                tls.load_cert_chain(destination.client_certificate, destination.client_key or None)
            self._connection = http.client.HTTPSConnection(
                destination.address, timeout=timeout, context=tls
            )

    def send(self, request: bytes) -> bytes:
        body = gzip.compress(request, compresslevel=1) if self._gzip else request
        reused = self._connection.sock is not None
        try:
            self._connection.request("POST", self._path, body, self._headers)
            response = self._connection.getresponse()
            answer = response.read(_MAX_RESPONSE)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if reused and not isinstance(error, TimeoutError):  # the server closed it while idle
                return self.send(request)
            absent = isinstance(error, OSError) and not isinstance(
                error, TimeoutError | ConnectionResetError | BrokenPipeError
            )
            raise SendError(str(error) or type(error).__name__, retry=True, absent=absent) from None
        if not response.isclosed():
            self.close()
        if 200 <= response.status < 300:
            return answer
        wait = response.getheader("retry-after", "")
        raise SendError(
            f"HTTP {response.status}",
            retry=response.status in _RETRY_HTTP,
            wait_s=float(wait) if wait.isdecimal() else 0,
        )

    def close(self) -> None:
        self._connection.close()


class GrpcTransport:
    def __init__(self, destination: Destination) -> None:
        try:
            import grpc
        except ImportError:
            raise SendError("gRPC needs `pip install grpcio`", retry=False) from None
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
        self._failure: Any = grpc.RpcError
        self._destination = destination

    def send(self, request: bytes) -> bytes:
        metadata = tuple(self._destination.headers.items())
        try:
            return bytes(self._export(request, self._destination.timeout_s, metadata))
        except self._failure as error:
            code = error.code().name
            hinted = any("retryinfo" in key for key, _ in error.trailing_metadata() or ())
            raise SendError(
                f"gRPC {code}",
                retry=code in _RETRY_GRPC.split() or hinted,
                absent="failed to connect" in (error.details() or ""),
            ) from None

    def close(self) -> None:
        self._channel.close()

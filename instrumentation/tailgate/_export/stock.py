"""Sends through OpenTelemetry's own exporters: gRPC, proxies and credential providers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from tailgate._export.config import Destination
from tailgate._export.transport import Batch, SendError
from tailgate._otel.processor import to_sdk

_MOST_REFUSALS = 3


class StockTransport:
    reaches_tailgate: bool | None = False  # the exporter shows no reply

    def __init__(self, destination: Destination) -> None:
        self._exporter = (_grpc_exporter if destination.grpc else _http_exporter)(destination)
        self._refusals = 0
        # Or else instrumented HTTP and gRPC clients would trace this thread's exports.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))

    def send(self, resource: Mapping[str, Any], batch: Batch) -> int:
        described = Resource(resource)
        spans = [to_sdk(span, described) for span in batch.spans]
        if self._exporter.export(spans) is SpanExportResult.SUCCESS:
            self._refusals = 0
            return 0
        # It does not say why. If an empty export gets through, the fault may be this batch's.
        self._refusals += self._exporter.export([]) is SpanExportResult.SUCCESS
        self._refusals, retry = self._refusals % _MOST_REFUSALS, self._refusals < _MOST_REFUSALS
        raise SendError("OpenTelemetry's exporter has logged the cause", retry=retry)

    def close(self) -> None:
        self._exporter.shutdown()


def _grpc_exporter(destination: Destination) -> SpanExporter:
    import grpc
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

    is_secure, credentials = destination.url.lower().startswith("https"), None
    if is_secure and not destination.credential_provider:
        files = destination.certificate, destination.client_key, destination.client_certificate
        contents = (Path(file).read_bytes() if file else None for file in files)
        credentials = grpc.ssl_channel_credentials(*contents)
    return OTLPSpanExporter(
        f"{'https' if is_secure else 'http'}://{destination.address}",
        insecure=not is_secure,
        credentials=credentials,
        # Given none, it would take those of the environment, which may be another back end's.
        headers={"tailgate-sdk": "python", **destination.headers},
        timeout=destination.timeout_s,
        compression=grpc.Compression.Gzip if destination.gzip else grpc.Compression.NoCompression,
    )


def _http_exporter(destination: Destination) -> SpanExporter:
    import requests
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter(
        destination.url,
        certificate_file=destination.certificate or requests.utils.DEFAULT_CA_BUNDLE_PATH,
        client_key_file=destination.client_key or None,
        client_certificate_file=destination.client_certificate or None,
        # It adds the environment's headers to these, so another back end's are blanked.
        headers={**dict.fromkeys(destination.foreign_headers, ""), **destination.headers},
        timeout=destination.timeout_s,
        compression=Compression.Gzip if destination.gzip else Compression.NoCompression,
        session=None if destination.credential_provider else requests.Session(),
    )

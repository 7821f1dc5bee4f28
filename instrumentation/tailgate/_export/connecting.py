"""Chooses between the light HTTP sender and OpenTelemetry's own exporters."""

import os
import threading
from contextlib import suppress
from importlib import import_module
from urllib.parse import urlsplit

from tailgate._export.config import Destination
from tailgate._export.transport import SendError, Transport
from tailgate._settings.log import warn_once

_INSTALL = "`pip install opentelemetry-exporter-otlp`"

# A fork in the middle of an import would leave the child waiting for that import for ever.
_importing = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )


def connect(destination: Destination) -> Transport:
    """Runs on the export thread, so the application never waits for these imports."""
    with _importing:
        if need := _needs_stock_exporter(destination):
            try:
                from tailgate._export.stock import StockTransport

                return StockTransport(destination)
            except ImportError:
                if destination.grpc:
                    raise SendError(f"gRPC needs {_INSTALL}", retry=False) from None
                warn_once(f"sending without {need}, which needs {_INSTALL}")
        from tailgate._export.http import HttpTransport

        return HttpTransport(destination)


def import_exporter(destination: Destination) -> None:
    """The stock exporter's import uses a thread pool, which the flush at exit is too late for."""
    with _importing, suppress(Exception):  # `connect` reports it
        if _needs_stock_exporter(destination):
            protocol = "grpc" if destination.grpc else "http"
            import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.trace_exporter")


def _needs_stock_exporter(destination: Destination) -> str | None:
    if destination.grpc:
        return "gRPC"
    if destination.credential_provider:
        return "the credential provider"
    return "the proxy" if _has_proxy(destination) else None


def _has_proxy(destination: Destination) -> bool:
    url = urlsplit(destination.url)
    is_loopback = url.hostname in ("localhost", "::1") or str(url.hostname).startswith("127.")
    if is_loopback or not any(name.lower().endswith("_proxy") for name in os.environ):
        return False
    from urllib.request import getproxies, proxy_bypass

    return bool({url.scheme, "all"} & set(getproxies())) and not proxy_bypass(destination.address)

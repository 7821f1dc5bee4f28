"""Starts the parts of a server in order, and stops them in reverse."""

import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from socket import socket

from starlette.applications import Starlette

from tailgate_analysis import Connection
from tailgate_analysis.source import Source
from tailgate_budgets import BudgetsFile, TailgateError
from tailgate_cli.monitor import metrics
from tailgate_cli.monitor.loop import Monitor
from tailgate_cli.server import api
from tailgate_cli.server.listeners import LOOPBACK, HttpThread, address, listen, port_of
from tailgate_collector.ingest import Ingest
from tailgate_collector.receive import otlp_grpc, otlp_http
from tailgate_collector.writer import Writer
from tailgate_sql import presence
from tailgate_sql.presence import Presence
from tailgate_sql.store import Store


@dataclass(frozen=True)
class Settings:
    """A port of 0 is any free one."""

    store: Path
    budgets: BudgetsFile
    host: str = LOOPBACK
    port: int = 0
    otlp_http_port: int = 0
    otlp_grpc_port: int = 0
    dashboard: bool = True
    monitor: bool = True


@dataclass(frozen=True)
class Server:
    url: str
    otlp_http_url: str
    otlp_grpc_address: str
    ingest: Ingest
    connection: Connection
    monitor: Monitor


@contextmanager
def running(settings: Settings) -> Iterator[Server]:
    with ExitStack() as stack:
        web, http, grpc = _claim_ports(settings, stack)
        store = Store.open(settings.store)
        if isinstance(store, Presence):
            raise TailgateError(
                f"{settings.store} is already served at {store.url}; use that, or name another --db"
            )
        stack.callback(store.close)
        host = LOOPBACK if settings.host in ("0.0.0.0", "") else settings.host
        host = "::1" if host == "::" else host
        url = f"http://{address(host, port_of(web))}"
        ingest = Ingest(Writer(store), settings.budgets.current)
        source = Source(store.client, settings.budgets.current)
        server = Server(
            url,
            f"http://{address(host, port_of(http))}",
            address(host, port_of(grpc)),
            ingest,
            Connection(source),
            Monitor(source, ingest, url if settings.dashboard else None),
        )
        token = secrets.token_urlsafe(32)
        presence.announce(settings.store, Presence(os.getpid(), server.url, token))
        server.ingest.start()
        stack.callback(server.ingest.stop)
        _start_grpc(server.ingest, grpc, stack)
        if settings.monitor:
            server.monitor.start()
            stack.callback(server.monitor.stop)
        _start_otlp_http(server, http, stack)
        _start_web(server, settings, token, web, stack)
        yield server


def _claim_ports(settings: Settings, stack: ExitStack) -> list[list[socket]]:
    """Before anything else, so that a busy port leaves no new store behind."""
    wanted = {
        "--port": settings.port,
        "--otlp-http-port": settings.otlp_http_port,
        "--otlp-grpc-port": settings.otlp_grpc_port,
    }
    return [
        [stack.enter_context(bound) for bound in listen(settings.host, port, option)]
        for option, port in wanted.items()
    ]


def _start_grpc(ingest: Ingest, claimed: list[socket], stack: ExitStack) -> None:
    server = otlp_grpc.create_server(ingest)
    for placeholder in claimed:  # gRPC binds its own sockets
        where = address(*placeholder.getsockname()[:2])
        placeholder.close()
        try:
            server.add_insecure_port(where)
        except RuntimeError:
            raise TailgateError(f"{where} is in use; choose another --otlp-grpc-port") from None
    server.start()
    stack.callback(lambda: server.stop(grace=3).wait())


def _start_otlp_http(server: Server, sockets: list[socket], stack: ExitStack) -> None:
    app = otlp_http.create_app(server.ingest)
    app.router.routes.append(metrics.route(server.monitor))
    stack.callback(HttpThread(app, sockets).stop)


def _start_web(
    server: Server, settings: Settings, token: str, sockets: list[socket], stack: ExitStack
) -> None:
    routes = [*api.routes(server.connection, server.ingest, token), metrics.route(server.monitor)]
    if not settings.dashboard:
        stack.callback(HttpThread(Starlette(routes=routes), sockets).stop)
        return
    # Streamlit takes a second to import, during which spans are already being received.
    from tailgate_dashboard.app import create_app
    from tailgate_dashboard.context import Context

    store = server.ingest.writer.store
    context = Context(
        server.connection,
        settings.budgets,
        server.otlp_http_url,
        server.otlp_grpc_address,
        server.ingest.health,
        lambda: store.version,
    )
    stack.callback(HttpThread(create_app(context, routes, []), sockets).stop)


def stop_signal() -> threading.Event:
    """An event that Ctrl-C or SIGTERM sets."""
    asked = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: asked.set())
    return asked

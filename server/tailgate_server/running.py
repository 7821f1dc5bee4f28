"""Starts the parts of a server in order, and stops them in reverse."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from socket import socket

import grpc
from starlette.applications import Starlette
from starlette.types import ASGIApp

from tailgate_analysis import Connection
from tailgate_analysis.selection import Source
from tailgate_budgets import BudgetsFile, TailgateError
from tailgate_collector.pipeline.ingest import Ingest
from tailgate_collector.pipeline.writer import Writer
from tailgate_collector.receive import otlp_grpc, otlp_http
from tailgate_server import api, process
from tailgate_server.access import Access, Right
from tailgate_server.http.connections import MAX_CONNECTIONS
from tailgate_server.http.guard import OtlpGuard, WebGuard
from tailgate_server.http.listeners import LOOPBACK, HttpThread, address, listen, port_of
from tailgate_server.http.sign_in import SignIn
from tailgate_server.monitor import metrics
from tailgate_server.monitor.loop import Monitor
from tailgate_sql.files import Presence, presence
from tailgate_sql.query.isolation import IsolatingClient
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
    access: Access = field(default_factory=Access)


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
    access = settings.access
    access.check_fit_for(settings.host)
    process.allow_open_files(8 * MAX_CONNECTIONS)  # or the store might get no descriptor
    process.share_one_heap()
    with ExitStack() as stack:
        web, http, rpc = _claim_ports(settings, stack)
        store = Store.open(settings.store)
        if isinstance(store, Presence):
            raise TailgateError(
                f"{settings.store} is already served at {store.url}; use that, or name another --db"
            )
        stack.callback(store.close)
        host = LOOPBACK if settings.host in ("0.0.0.0", "") else settings.host
        host = "::1" if host == "::" else host
        scheme = "https" if access.tls else "http"
        url = f"{scheme}://{address(host, port_of(web))}"
        ingest = Ingest(Writer(store), settings.budgets.current)
        client = stack.enter_context(closing(IsolatingClient(store.client, store.path)))
        source = Source(client, settings.budgets.current)
        server = Server(
            url,
            f"{scheme}://{address(host, port_of(http))}",
            address(host, port_of(rpc)),
            ingest,
            Connection(source),
            Monitor(source, ingest, url if settings.dashboard else None),
        )
        certificate = str(access.tls.certificate) if access.tls else None
        presence.announce(
            settings.store, Presence(os.getpid(), url, access.owner_token, certificate)
        )
        server.ingest.start()
        stack.callback(server.ingest.stop)
        _start_grpc(server.ingest, access, rpc, stack)
        if settings.monitor:
            server.monitor.start()
            stack.callback(server.monitor.stop)
        stack.callback(HttpThread(_otlp_app(server, settings), http, access.tls).stop)
        sign_in = None
        if access.token and settings.dashboard:
            sign_in = SignIn(access.token, port_of(web))
        guarded = WebGuard(_web_app(server, settings), access, settings.host, sign_in)
        stack.callback(HttpThread(guarded, web, access.tls).stop)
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


def _start_grpc(ingest: Ingest, access: Access, claimed: list[socket], stack: ExitStack) -> None:
    server = otlp_grpc.create_server(
        ingest, lambda offered: access.right_of(offered) >= Right.INGEST
    )
    for placeholder in claimed:  # gRPC binds its own sockets
        where = address(*placeholder.getsockname()[:2])
        placeholder.close()
        try:
            if access.tls:
                pair = access.tls.key.read_bytes(), access.tls.certificate.read_bytes()
                server.add_secure_port(where, grpc.ssl_server_credentials([pair]))
            else:
                server.add_insecure_port(where)
        except RuntimeError:
            raise TailgateError(f"{where} is in use; choose another --otlp-grpc-port") from None
    server.start()
    stack.callback(lambda: server.stop(grace=3).wait())


def _otlp_app(server: Server, settings: Settings) -> ASGIApp:
    app = otlp_http.create_app(server.ingest)
    app.router.routes.append(metrics.route(server.monitor))
    return OtlpGuard(app, settings.access, settings.host, server.ingest.queue)


def _web_app(server: Server, settings: Settings) -> ASGIApp:
    token = settings.access.owner_token
    routes = [*api.routes(server.connection, server.ingest, token), metrics.route(server.monitor)]
    if not settings.dashboard:
        return Starlette(routes=routes)
    # Streamlit takes a second to import, during which spans are already being received.
    from tailgate_dashboard.app import create_app
    from tailgate_dashboard.context import Context

    store, access = server.ingest.writer.store, settings.access
    context = Context(
        server.connection,
        settings.budgets,
        server.otlp_http_url,
        server.otlp_grpc_address,
        server.ingest.health,
        lambda: store.version,
        settings.store.absolute(),
        settings.host,
        "TAILGATE_INGEST_TOKEN" if access.ingest_token else access.token and "TAILGATE_TOKEN",
        lambda offered: access.may_edit(settings.host, offered),
    )
    return create_app(context, routes)

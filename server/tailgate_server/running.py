"""Starts the parts of a server in order, and stops them in reverse."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from socket import socket

import grpc
from starlette.applications import Starlette
from starlette.types import ASGIApp

from tailgate_analysis import Connection
from tailgate_analysis.selection import Source
from tailgate_budgets import TailgateError
from tailgate_collector.pipeline.ingest import Ingest
from tailgate_collector.pipeline.queue import Collector
from tailgate_collector.pipeline.writer import Writer
from tailgate_collector.receive import otlp_grpc, otlp_http
from tailgate_server import api, process
from tailgate_server.access import Access
from tailgate_server.http.connections import MAX_CONNECTIONS
from tailgate_server.http.guard import OtlpGuard, WebGuard
from tailgate_server.http.listeners import LOOPBACK, HttpThread, address, listen, port_of
from tailgate_server.http.sign_in import SignIn
from tailgate_server.monitor import metrics
from tailgate_server.monitor.loop import Monitor
from tailgate_server.monitor.records import Records, StoreRecords
from tailgate_server.settings import Role, Settings
from tailgate_sql.files import LakeUrl, Presence, presence
from tailgate_sql.query.isolation import IsolatingClient
from tailgate_sql.store import Store


@dataclass(frozen=True)
class Server:
    """An address is empty, and a part is None, if no role of the server's has it."""

    url: str
    otlp_http_url: str
    otlp_grpc_address: str
    ingest: Collector
    connection: Connection | None
    monitor: Monitor | None


@contextmanager
def running(settings: Settings) -> Iterator[Server]:
    access = settings.access
    if settings.roles != {Role.ATTRIBUTE}:  # which listens to nobody
        access.check_fit_for(settings.host)
    has_pages = settings.dashboard and Role.DASHBOARD in settings.roles
    if has_pages and access.file and access.file.provider and not access.public_url:
        raise TailgateError(
            "single sign-on must know where to return to; give --public-url, the address that "
            "browsers use"
        )
    process.allow_open_files(8 * MAX_CONNECTIONS)  # or the store might get no descriptor
    process.share_one_heap()
    with ExitStack() as stack:
        web, http, rpc = _claim_ports(settings, stack)
        ingest, store, records = _open(settings, stack)
        url = _url(settings, port_of(web)) if web else ""
        connection = monitor = None
        if store and records:
            client = stack.enter_context(closing(IsolatingClient(store.client, store.path)))
            connection = Connection(Source(client, settings.budgets.current))
            monitor = Monitor(
                connection.source,
                ingest,
                records,
                (access.public_url or url) if settings.dashboard else None,
            )
            certificate = str(access.tls.certificate) if access.tls else None
            presence.announce(
                store.path, Presence(os.getpid(), url, access.owner_token, certificate)
            )
        otlp = _otlp_addresses(settings, port_of(http), port_of(rpc)) if http else ("", "")
        server = Server(url, *otlp, ingest, connection, monitor)
        ingest.start()
        stack.callback(ingest.stop)
        if rpc:
            _start_grpc(ingest, access, rpc, stack)
        if monitor and settings.monitor:
            monitor.start()
            stack.callback(monitor.stop)
        if http:
            stack.callback(HttpThread(_otlp_app(server, settings), http, access.tls).stop)
        if store:
            sign_in = None
            if not access.is_open and settings.dashboard:
                sign_in = SignIn(access, port_of(web))
            guarded = WebGuard(_web_app(server, settings, store), access, settings.host, sign_in)
            stack.callback(HttpThread(guarded, web, access.tls).stop)
        yield server


def _open(settings: Settings, stack: ExitStack) -> tuple[Collector, Store | None, Records | None]:
    if isinstance(settings.store, LakeUrl):
        from tailgate_server import lake  # which needs an extra

        return lake.opened(settings, stack)
    store = Store.open(settings.store)
    if isinstance(store, Presence):
        raise TailgateError(
            f"{settings.store} is already served at {store.url}; use that, or name another --db"
        )
    stack.callback(store.close)
    ingest = Ingest(Writer(store), settings.budgets.current)
    return ingest, store, StoreRecords(ingest.writer)


def _address(settings: Settings, port: int) -> str:
    everywhere = {"0.0.0.0": LOOPBACK, "": LOOPBACK, "::": "::1"}
    return address(everywhere.get(settings.host, settings.host), port)


def _url(settings: Settings, port: int) -> str:
    return f"{'https' if settings.access.tls else 'http'}://{_address(settings, port)}"


def _otlp_addresses(settings: Settings, http_port: int, grpc_port: int) -> tuple[str, str]:
    return _url(settings, http_port), _address(settings, grpc_port)


def _claim_ports(settings: Settings, stack: ExitStack) -> list[list[socket]]:
    """Before anything else, so that a busy port leaves no new store behind."""
    wanted = [
        (Role.DASHBOARD, "--port", settings.port),
        (Role.RECEIVE, "--otlp-http-port", settings.otlp_http_port),
        (Role.RECEIVE, "--otlp-grpc-port", settings.otlp_grpc_port),
    ]
    return [
        [stack.enter_context(bound) for bound in listen(settings.host, port, option)]
        if role in settings.roles
        else []
        for role, option, port in wanted
    ]


def _start_grpc(ingest: Collector, access: Access, claimed: list[socket], stack: ExitStack) -> None:
    server = otlp_grpc.create_server(ingest, lambda offered: access.caller(offered).may_send)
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
    if server.monitor:
        app.router.routes.append(metrics.route(server.monitor))
    return OtlpGuard(app, settings.access, settings.host, server.ingest.queue)


def _web_app(server: Server, settings: Settings, store: Store) -> ASGIApp:
    assert server.connection and server.monitor
    token = settings.access.owner_token
    routes = [*api.routes(server.connection, server.ingest, token), metrics.route(server.monitor)]
    routes.append(otlp_http.health_route(server.ingest))
    if not settings.dashboard:
        return Starlette(routes=routes)
    # Streamlit takes a second to import, during which spans are already being received.
    from tailgate_dashboard.app import create_app
    from tailgate_dashboard.context import Context

    access, place = settings.access, settings.store
    # A dashboard alone takes the receivers to have its address, and the ports that it was given.
    otlp = _otlp_addresses(settings, settings.otlp_http_port, settings.otlp_grpc_port)
    context = Context(
        server.connection,
        settings.budgets,
        server.otlp_http_url or otlp[0],
        server.otlp_grpc_address or otlp[1],
        server.ingest.health,
        lambda: store.version,
        place if isinstance(place, LakeUrl) else place.absolute(),
        settings.host,
        _token_for_senders(access),
        lambda offered: access.may_edit(settings.host, offered),
    )
    return create_app(context, routes)


def _token_for_senders(access: Access) -> str | None:
    """Its name. One that cannot also read comes first."""
    senders = sorted((c for c in access.tokens().values() if c.may_send), key=lambda c: c.right)
    return senders[0].name if senders else None

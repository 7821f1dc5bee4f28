"""Binds ports, and serves an ASGI application on them from a thread."""

import errno
import os
import socket
import threading
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from tailgate_budgets import TailgateError
from tailgate_server.access import Tls
from tailgate_server.http.connections import BoundedHttp

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int, option: str) -> list[socket.socket]:
    """On loopback this listens on IPv6 too, where `localhost` leads for some clients."""
    try:
        sockets = [_bound(host, port)]
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise TailgateError(
                f"port {port} is in use; stop what listens there, or choose another with {option}"
            ) from None
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise TailgateError(
            f"cannot listen on {address(host, port)}: {reason}; check --host and {option}"
        ) from None
    if host in (LOOPBACK, "localhost"):
        with suppress(OSError):
            sockets.append(_bound("::1", port_of(sockets)))
    return sockets


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns Nagle's delay off only on sockets that name their protocol.
    listener = socket.create_server((host, port), family=family, backlog=1024)
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


def port_of(sockets: list[socket.socket]) -> int:
    return int(sockets[0].getsockname()[1])


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class HttpThread:
    def __init__(self, app: ASGIApp, sockets: list[socket.socket], tls: Tls | None) -> None:
        config = uvicorn.Config(
            app,
            http=BoundedHttp,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=tls.key if tls else None,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[sockets], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join(10)

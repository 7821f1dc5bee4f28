"""One port for OTLP over both HTTP and gRPC.

Exporters of both kinds read the same variable for their endpoint, and an application often picks
its kind in code. So each connection is passed on by its first bytes.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tailgate_server.http.listeners import LOOPBACK
from tailgate_server.running import Server

_HTTP2 = b"PRI"


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


@contextmanager
def one_port(server: Server) -> Iterator[str]:
    class Relay(BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                head = self.request.recv(len(_HTTP2), socket.MSG_WAITALL)
                target = server.otlp_grpc_address if head == _HTTP2 else server.otlp_http_url
                _relay(self.request, head, int(target.rpartition(":")[2]))

    with _Listener((LOOPBACK, 0), Relay) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{listener.server_address[1]}"
        finally:
            listener.shutdown()


def _relay(sender: socket.socket, head: bytes, port: int) -> None:
    with socket.create_connection((LOOPBACK, port)) as collector:
        for end in (sender, collector):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        collector.sendall(head)
        replies = threading.Thread(target=copy, args=(collector, sender), daemon=True)
        replies.start()
        copy(sender, collector)
        replies.join()


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 18):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)

"""An OTLP/HTTP receiver on a real socket, decoding with the official protobuf classes."""

import gzip
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Received:
    name: str
    attributes: dict
    resource: dict
    scope: str
    proto: object


def value_of(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [value_of(item) for item in value.array_value.values]
    return getattr(value, kind)


def as_dict(attributes):
    found = {item.key: value_of(item.value) for item in attributes}
    assert len(found) == len(attributes), "a key was sent twice"
    return found


def decode(body):
    return [
        Received(
            span.name,
            as_dict(span.attributes),
            as_dict(group.resource.attributes),
            scope.scope.name,
            span,
        )
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        sink = self.server.sink
        body = self.rfile.read(int(self.headers["content-length"]))
        sink.requests.append((self.path, self.headers))
        sink.answering.wait(60)
        time.sleep(sink.delay_s)
        status, answer = sink.replies.pop(0) if sink.replies else (200, b"")
        if status == 200:
            zipped = self.headers["content-encoding"] == "gzip"
            sink.spans.extend(decode(gzip.decompress(body) if zipped else body))
        self.send_response(status)
        self.send_header("content-length", str(len(answer)))
        if sink.is_tailgate:
            self.send_header("tailgate-collector", "1")
        self.end_headers()
        self.wfile.write(answer)
        self.close_connection = sink.drops_connections

    def log_message(self, *args):
        pass


class Sink:
    def __init__(self, port=0, tls=None):
        self.spans, self.requests, self.replies = [], [], []
        self.drops_connections = self.is_tailgate = False
        self.delay_s = 0
        self.answering = threading.Event()
        self.answering.set()
        self.server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.server.sink = self
        self.server.handle_error = lambda *args: None  # clients hang up on purpose
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.answering.set()
        self.server.shutdown()
        self.server.server_close()

    def names(self):
        return sorted(span.name for span in self.spans)

    def one(self, name):
        (span,) = [span for span in self.spans if span.name == name]
        return span


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)

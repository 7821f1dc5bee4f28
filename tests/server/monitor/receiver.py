"""A real HTTP server that keeps what it is sent."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Post:
    path: str
    headers: dict
    body: object
    at: float


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.posts.append(Post(self.path, dict(self.headers), body, time.monotonic()))
        self.server.awake.wait(60)
        status, headers = self.server.replies.pop(0) if self.server.replies else (200, {})
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    """It gives its `replies` in turn and then 200, and hangs while `awake` is clear."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.posts, server.replies, server.awake = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.compat.harness import unpack


@pytest.fixture
def frozen(tmp_path):
    """A folder with the release's files and the programs."""
    return unpack(tmp_path)


@pytest.fixture(scope="module")
def shared_frozen(tmp_path_factory):
    """The same, for all of a module's tests."""
    return unpack(tmp_path_factory.mktemp("frozen"))


@pytest.fixture(scope="module")
def webhook():
    """Keeps the JSON that is posted to its `url`, in `messages`."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/", messages=messages)
        server.shutdown()

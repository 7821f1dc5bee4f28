"""A bare HTTP server that costs little beside the generator, and can be frozen.

    python -m tests.support.load_server SERVICE_MS

It answers every request after SERVICE_MS. `GET /arrivals` tells when each trace's request came.
"""

import asyncio
import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b"


class _Connection(asyncio.Protocol):
    def __init__(self, service_s, arrivals):
        self.service_s, self.arrivals, self.unread = service_s, arrivals, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        *heads, self.unread = (self.unread + data).split(b"\r\n\r\n")
        for head in heads:
            body = b"ok"
            if head.startswith(b"GET /arrivals"):
                body = json.dumps(self.arrivals).encode()
            elif trace_id := head.partition(b"traceparent: 00-")[2][:32]:
                self.arrivals[trace_id.decode()] = time.time()
            answer = _ANSWER % (len(body), body)
            asyncio.get_running_loop().call_later(self.service_s, self.transport.write, answer)


async def _serve(service_s):
    arrivals = {}
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(service_s, arrivals), "127.0.0.1", 0, backlog=4096
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@dataclass
class BareServer:
    process: subprocess.Popen
    url: str

    def freeze(self, seconds):
        """Returns when the freeze began and ended, in seconds of the wall clock."""
        self.process.send_signal(signal.SIGSTOP)
        began = time.time()
        time.sleep(seconds)
        ended = time.time()
        self.process.send_signal(signal.SIGCONT)
        return began, ended


@contextmanager
def bare_server(service_ms):
    command = [sys.executable, __file__, str(service_ms)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield BareServer(process, f"http://127.0.0.1:{int(process.stdout.readline())}")
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1]) / 1000))

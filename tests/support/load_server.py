"""A bare HTTP server that costs little beside the generator, and can be frozen.

    python -m tests.support.load_server SERVICE_MS

It answers every request after SERVICE_MS. `GET /log` tells when it read and answered each trace.
"""

import asyncio
import gc
import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b"


class _Connection(asyncio.Protocol):
    def __init__(self, service_s, log):
        self.service_s, self.log, self.unread = service_s, log, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        *heads, self.unread = (self.unread + data).split(b"\r\n\r\n")
        for head in heads:
            if head.startswith(b"GET /log"):
                self.answer(json.dumps(self.log).encode(), [])
                continue
            trace_id = head.partition(b"traceparent: 00-")[2][:32].decode()
            times = self.log[trace_id] = [time.time()]
            asyncio.get_running_loop().call_later(self.service_s, self.answer, b"ok", times)

    def answer(self, body, times):
        times.append(time.time())
        self.transport.write(_ANSWER % (len(body), body))


async def _serve(service_s):
    gc.disable()  # its pauses would be taken for the generator's
    log = {}
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(service_s, log), "127.0.0.1", 0, backlog=4096
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@dataclass
class BareServer:
    process: subprocess.Popen
    url: str

    def log(self):
        import httpx

        return httpx.get(f"{self.url}/log", trust_env=False, timeout=60).json()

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

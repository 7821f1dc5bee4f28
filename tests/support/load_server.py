"""A bare HTTP server that costs little beside the generator, and can be frozen.

    python -m tests.support.load_server SERVICE_MS [CERTIFICATE]

It answers every request after SERVICE_MS. `GET /v1/completions?GAP_MS` goes on to a second token
after that gap. `GET /log` tells when it read each trace, and wrote each piece of the answer.
"""

import asyncio
import gc
import json
import signal
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b"
_STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n"
_TOKEN = b'data: {"choices": [{"text": "a"}]}\n\n'
_END = b'data: {"choices": [], "usage": {"completion_tokens": 2}}\n\ndata: [DONE]\n\n'


class _Connection(asyncio.Protocol):
    def __init__(self, service_s, log):
        self.service_s, self.log, self.unread = service_s, log, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        *heads, self.unread = (self.unread + data).split(b"\r\n\r\n")
        for head in heads:
            path = head.split(b" ", 2)[1]
            if path == b"/log":
                body = json.dumps(self.log).encode()
                self.write(_ANSWER % (len(body), body), [])
                continue
            trace_id = head.partition(b"traceparent: 00-")[2][:32].decode()
            times = self.log[trace_id] = [time.time()]
            later = asyncio.get_running_loop().call_later
            if gap_ms := path.partition(b"/v1/completions?")[2]:
                first = _STREAM % len(2 * _TOKEN + _END) + _TOKEN
                later(self.service_s, self.write, first, times)
                later(self.service_s + float(gap_ms) / 1000, self.write, _TOKEN + _END, times)
            else:
                later(self.service_s, self.write, _ANSWER % (2, b"ok"), times)

    def write(self, data, times):
        times.append(time.time())
        self.transport.write(data)


async def _serve(service_s, certificate=None):
    gc.disable()  # its pauses would be taken for the generator's
    log, tls = {}, certificate and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    if tls:
        tls.load_cert_chain(certificate)
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(service_s, log), "127.0.0.1", 0, backlog=4096, ssl=tls
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@dataclass
class BareServer:
    process: subprocess.Popen
    url: str
    certificate: str | None

    def log(self):
        import httpx

        trust = ssl.create_default_context(cafile=self.certificate)
        return httpx.get(f"{self.url}/log", trust_env=False, timeout=60, verify=trust).json()

    def freeze(self, seconds):
        """Returns when the freeze began and ended, in seconds of the wall clock."""
        self.process.send_signal(signal.SIGSTOP)
        began = time.time()
        time.sleep(seconds)
        ended = time.time()
        self.process.send_signal(signal.SIGCONT)
        return began, ended


@contextmanager
def bare_server(service_ms, tls_folder=None):
    command, scheme, certificate = [sys.executable, __file__, str(service_ms)], "http", None
    if tls_folder:
        scheme, certificate = "https", f"{tls_folder}/both.pem"
        make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext"
        files = "-keyout", certificate, "-out", certificate
        names = "subjectAltName=IP:127.0.0.1"
        subprocess.run([*make.split(), names, *files], check=True, capture_output=True)
        command.append(certificate)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline())
            yield BareServer(process, f"{scheme}://127.0.0.1:{port}", certificate)
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1]) / 1000, *sys.argv[2:]))

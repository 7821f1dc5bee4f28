"""Kills a server at random moments under load, and checks that no acknowledged span is lost.

    python -m benchmarks.kills [KILLS] [SEED]

Senders repeat a request until it is acknowledged, as OpenTelemetry's exporters do. The spans
are simulated. A third of the kills come during start-up, and a third just as the server begins
to answer, which is when it stores the journal that the last kill left. The rest come once it
has stored that, and is storing new spans.
"""

import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random

import duckdb
import httpx

from tests.support.otlp import as_json, as_protobuf, otlp_spans
from tests.support.processes import COMMAND, environment, eventually

SENDERS = 3
TRACES = 50


class Sender(threading.Thread):
    def __init__(self, url, encode, media_type):
        super().__init__(daemon=True)
        self.url, self.encode, self.headers = url, encode, {"Content-Type": media_type}
        self.acknowledged, self.retries, self.is_last = [], 0, False

    def run(self):
        with httpx.Client(trust_env=False, timeout=30) as http:
            while not self.is_last:
                spans = otlp_spans([10] * TRACES)
                for part in (spans[1::2], spans[::2]):  # children first, so traces are corrected
                    self.deliver(http, self.encode(part))
                    self.acknowledged += [(span["traceId"], span["spanId"]) for span in part]
                    time.sleep(0.05)

    def deliver(self, http, body):
        while True:
            with suppress(httpx.TransportError):
                if http.post(self.url, content=body, headers=self.headers).status_code == 200:
                    return
            self.retries += 1
            time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def start(folder, port, stack):
    ports = ["--port", "0", "--otlp-grpc-port", "0", "--otlp-http-port", str(port)]
    server = subprocess.Popen(
        [*COMMAND, "serve", "--no-dashboard", *ports],
        cwd=folder,
        env=environment(),
        stdout=subprocess.DEVNULL,
    )
    stack.callback(server.kill)
    return server


def wait_for_reply(server, senders):
    def replies():
        assert server.poll() is None, "the server ended by itself"
        return sum(len(sender.acknowledged) for sender in senders)

    before = replies()
    eventually(lambda: replies() > before, 120)


def segments(folder):
    return {path.name.partition(".")[0] for path in Path(folder).glob("*.journal/*.log")}


def wait_for_recovery(folder, left_over):
    eventually(lambda: not left_over & segments(folder), 120)


def run(folder, kills, seed):
    rng, port, moments, startup_s = Random(seed), free_port(), Counter(), 0
    url = f"http://127.0.0.1:{port}/v1/traces"
    senders = [Sender(url, as_protobuf, "application/x-protobuf") for _ in range(SENDERS - 1)]
    senders.append(Sender(url, as_json, "application/json"))
    for sender in senders:
        sender.start()
    with ExitStack() as stack:
        for kill in range(kills):
            moment = ("under load", "recovery", "start-up")[kill % 3]
            left_over = segments(folder)
            server, began = start(folder, port, stack), time.monotonic()
            if moment == "start-up":
                time.sleep(rng.uniform(0.5, 1) * startup_s)
            else:
                wait_for_reply(server, senders)
                startup_s = time.monotonic() - began
                if moment == "under load":
                    wait_for_recovery(folder, left_over)
                time.sleep(rng.uniform(0, 2 if moment == "under load" else 0.1))
            server.kill()
            server.wait()
            moments[moment] += 1
        server = start(folder, port, stack)
        wait_for_reply(server, senders)
        for sender in senders:
            sender.is_last = True
            sender.join(120)
        server.terminate()
        server.wait(120)
    return {"kills": dict(moments)} | compare(folder, senders)


def compare(folder, senders):
    sent = Counter(ids for sender in senders for ids in sender.acknowledged)
    with duckdb.connect(Path(folder, "tailgate.duckdb"), read_only=True) as store:
        stored = Counter(store.sql("SELECT trace_id, span_id FROM spans").fetchall())
        ((requests,),) = store.sql("SELECT count(*) FROM requests").fetchall()
    return {
        "acknowledged": sent.total(),
        "retries": sum(sender.retries for sender in senders),
        "lost": (sent - stored).total(),
        "extra": (stored - sent).total(),
        "wrong_requests": abs(requests - sent.total() // 2),
        "left_in_journal": len(list(Path(folder).glob("*.journal/*"))),
    }


if __name__ == "__main__":
    given = [int(argument) for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        result = run(scratch, *given, *(50, 1)[len(given) :])
    print(json.dumps(result))
    sys.exit(any(result[key] for key in ("lost", "extra", "wrong_requests", "left_in_journal")))

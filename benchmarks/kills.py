"""Kills a server at random moments under load, and checks that no acknowledged span is lost.

    python -m benchmarks.kills [--kills 200] [--seed 1] [--release CHECKOUT]

Senders repeat a request until it is acknowledged, as OpenTelemetry's exporters do. The spans
are simulated. A third of the kills come during start-up, and a third just as the server begins
to answer, which is when it stores the journal that the last kill left. The rest come once it
has stored that, and is storing new spans.

With --release, every 40 kills begin on a store of 120,000 requests that it wrote and was killed on.
"""

import argparse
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

from benchmarks import measuring, stores
from tailgate_analysis import connect
from tests.support.otlp import as_json, as_protobuf, otlp_spans
from tests.support.processes import COMMAND, environment, eventually

SENDERS = 3
TRACES = 50
KILLS_PER_STORE = 40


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


def start(folder, port, stack, program=COMMAND):
    ports = ["--port", "0", "--otlp-grpc-port", "0", "--otlp-http-port", str(port)]
    server = subprocess.Popen(
        [*program, "serve", "--no-dashboard", *ports],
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


def run(folder, kills, seed, earlier=None):
    """`earlier` is the command of a release that serves first."""
    rng, port, moments, startup_s = Random(seed), free_port(), Counter(), 0
    url = f"http://127.0.0.1:{port}/v1/traces"
    senders = [Sender(url, as_protobuf, "application/x-protobuf") for _ in range(SENDERS - 1)]
    senders.append(Sender(url, as_json, "application/json"))
    for sender in senders:
        sender.start()
    with ExitStack() as stack:
        if earlier:
            server, began = start(folder, port, stack, earlier), time.monotonic()
            wait_for_reply(server, senders)
            startup_s = time.monotonic() - began
            time.sleep(1.2)
            server.kill()
            server.wait()
        for kill in range(kills):
            moment = ("under load", "recovery", "start-up")[(kill - bool(earlier)) % 3]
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
            if earlier and (stage := stage_of_migration(folder)):
                moments[stage] += 1
        server = start(folder, port, stack)
        wait_for_reply(server, senders)
        for sender in senders:
            sender.is_last = True
            sender.join(120)
        server.terminate()
        server.wait(120)
    return {"kills": dict(moments)} | compare(folder, senders)


def stage_of_migration(folder):
    with duckdb.connect(Path(folder, "tailgate.duckdb"), read_only=True) as store:
        if store.sql("SELECT value FROM _meta WHERE key = 'format'").fetchall() == [("1",)]:
            return "of these, before the migration's commit"
        ((rebuilt,),) = store.sql("SELECT rebuilt FROM health").fetchall()
    return None if rebuilt is None else "of these, in the migration's rebuild"


def earlier_traffic(folder):
    with duckdb.connect(Path(folder, "tailgate.duckdb"), read_only=True) as store:
        return store.sql("""
            SELECT (SELECT (count(*), bit_xor(hash(span_id))) FROM spans WHERE service = 'rag'),
                count(*), bit_xor(hash(trace_id, duration_ms)) FROM requests WHERE service = 'rag'
        """).fetchall()


def compare(folder, senders):
    sent = Counter(ids for sender in senders for ids in sender.acknowledged)
    with duckdb.connect(path := Path(folder, "tailgate.duckdb"), read_only=True) as store:
        ids = store.sql("SELECT trace_id, span_id FROM spans WHERE service != 'rag'")
        stored = Counter(ids.fetchall())
        ((requests, every, reported),) = store.sql("""
            SELECT count(*) FILTER (service != 'rag'), count(*), (SELECT lost FROM health)
            FROM requests
        """).fetchall()
    return {
        "acknowledged": sent.total(),
        "retries": sum(sender.retries for sender in senders),
        "lost": (sent - stored).total(),
        "reported_lost": reported,
        "extra": (stored - sent).total(),
        "wrong_requests": abs(requests - sent.total() // 2),
        "wrong_in_rollups": abs(connect(path).actions(since="all")["requests"].sum() - every),
        "left_in_journal": len(list(Path(folder).glob("*.journal/*"))),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    measuring.add_release_option(parser)
    options = parser.parse_args()
    earlier, moments, totals = measuring.programs(options).get("release"), Counter(), Counter()
    for done in range(0, options.kills, KILLS_PER_STORE):
        with tempfile.TemporaryDirectory() as scratch:
            if earlier:
                stores.fill_as_released(options.release, scratch, 120_000)
                before = earlier_traffic(scratch)
            kills = min(KILLS_PER_STORE, options.kills - done)
            result = run(scratch, kills, options.seed + done, earlier)
            result["changed_by_migration"] = bool(earlier) and earlier_traffic(scratch) != before
        moments.update(result.pop("kills"))
        totals.update(result)
        print(json.dumps({"kills": moments, **totals}), flush=True)
    sys.exit(any(count for key, count in totals.items() if key not in ("acknowledged", "retries")))


if __name__ == "__main__":
    main()

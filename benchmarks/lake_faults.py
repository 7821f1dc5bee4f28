"""Kills a cluster's processes and takes its object store away, and checks every acknowledged span.

    python -m benchmarks.lake_faults [--kills 30] [--seed 1]

It needs SeaweedFS's `weed` on the PATH. The spans are simulated. Senders repeat a request until it
is acknowledged. Then the receivers are restarted in turn, under a stock OpenTelemetry exporter.
"""

import argparse
import json
import logging
import signal
import socket
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from random import Random
from socketserver import BaseRequestHandler, ThreadingTCPServer

import polars as pl
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks.kills import Sender
from benchmarks.lake_cost import Cluster
from tailgate_analysis import connect
from tailgate_demo.processes import OBJECT_STORE
from tailgate_server.one_port import copy
from tests.support.otlp import as_json, as_protobuf
from tests.support.processes import eventually

_KINDS = ("receiver", "worker", "scheduler", "dashboard", "attribute")


def kill_in_turn(cluster, kills, rng):
    """A kill does not wait for the last one's process to be back, so some overlap."""
    processes, done = cluster.processes, Counter()
    for _, kind in zip(range(kills), cycle(_KINDS)):
        time.sleep(rng.uniform(1, 6))
        victim = processes.running[rng.choice([n for n in processes.running if n.startswith(kind)])]
        victim.kill()
        victim.wait()
        done[kind] += len(processes.restart_ended())
    return done


def interrupt_object_store(cluster):
    """First it hangs, and then it is stopped and started again."""
    processes = cluster.processes
    (store := processes.running[OBJECT_STORE]).send_signal(signal.SIGSTOP)
    time.sleep(15)
    store.send_signal(signal.SIGCONT)
    time.sleep(10)
    store.kill()
    store.wait()
    time.sleep(10)
    processes.start(OBJECT_STORE)


def compare(cluster, senders):
    sent = Counter(ids for sender in senders for ids in sender.acknowledged)
    lake = connect(url=cluster.url)
    stored = Counter(lake.sql("SELECT trace_id, span_id FROM spans").rows())
    requests, accepted, set_aside = lake.sql(
        "SELECT (SELECT count(*) FROM requests), accepted, set_aside FROM health"
    ).row(0)

    def plain(table):
        return pl.read_delta(f"{cluster.lake}/{table}")

    with suppress(AssertionError):
        eventually(lambda: time.sleep(1) or len(plain("spans")) == sent.total(), 40)
    rolled_up = plain("rollups").filter(metric="requests")["requests"].sum()
    return {
        "acknowledged": sent.total(),
        "retries": sum(sender.retries for sender in senders),
        "lost": (sent - stored).total(),
        "doubled": (stored - sent).total(),
        "set_aside": set_aside,
        "miscounted": accepted - sent.total(),
        "wrong_requests": requests - sent.total() // 2,
        "wrong_in_rollups": lake.actions(since="all")["requests"].sum() - requests,
        "wrong_in_delta": [len(plain("spans")) - sent.total(), rolled_up - requests] != [0, 0],
    }


@contextmanager
def balancing(urls):
    """A load balancer, which gives each connection to the next receiver that takes it."""
    ports = cycle(int(url.rpartition(":")[2]) for url in urls)

    class Relay(BaseRequestHandler):
        def handle(self):
            for _ in urls:
                with suppress(OSError), socket.create_connection(("127.0.0.1", next(ports))) as to:
                    threading.Thread(target=copy, args=(self.request, to), daemon=True).start()
                    return copy(to, self.request)
            return None

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def rolling_restart(cluster, rounds=3):
    """Returns how many spans were sent, and how many are not stored exactly once."""
    logging.getLogger("opentelemetry").setLevel(logging.ERROR)
    processes, stop, sent = cluster.processes, threading.Event(), 0
    provider = TracerProvider(resource=Resource({"service.name": "stock"}))

    def trace():
        nonlocal sent
        tracer = provider.get_tracer("stock")
        while not stop.wait(0.01):
            with tracer.start_as_current_span("ask"), tracer.start_as_current_span("auth"):
                sent += 2

    with balancing(cluster.receivers) as url:
        exporter = OTLPSpanExporter(f"{url}/v1/traces")
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=200))
        (application := threading.Thread(target=trace)).start()
        for _ in range(rounds):
            for number, receiver in enumerate(cluster.receivers, 1):
                time.sleep(1)
                processes.running[name := f"receiver-{number}"].terminate()
                processes.running[name].wait()
                processes.start(name)
                processes.wait_for_reply(name, f"{receiver}/healthz")
        stop.set()
        application.join()
        provider.shutdown()
    query = "SELECT count(*), count(DISTINCT span_id) FROM spans WHERE service = 'stock'"
    rows, distinct = connect(url=cluster.url).sql(query).row(0)
    return sent, sent - distinct + rows - distinct


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with ExitStack() as stack:
        cluster = Cluster(stack, workers=2, receivers=2)
        kinds = (as_protobuf, "application/x-protobuf"), (as_json, "application/json")
        senders = [Sender(f"{url}/v1/traces", *kind) for url in cluster.receivers for kind in kinds]
        for sender in senders:
            sender.start()
        kills = kill_in_turn(cluster, options.kills, Random(options.seed))
        time.sleep(10)
        interrupt_object_store(cluster)
        before = sum(len(sender.acknowledged) for sender in senders)
        eventually(lambda: sum(len(each.acknowledged) for each in senders) > before + 2000, 120)
        for sender in senders:
            sender.is_last = True
            sender.join(120)
        ended = cluster.processes.restart_ended()
        time.sleep(10)
        result = compare(cluster, senders) | {"ended_by_themselves": ended}
        sent, result["wrong_after_rolling_restart"] = rolling_restart(cluster)
        for log in sorted(cluster.processes.folder.glob("[ad]*.log")):
            print(f"{log.stem}:", *dict.fromkeys(log.read_text().splitlines()), sep="\n  ")
    print(json.dumps({"kills": kills, **result, "sent_by_stock_exporter": sent}))
    sys.exit(any(n for key, n in result.items() if key not in ("acknowledged", "retries")))


if __name__ == "__main__":
    main()

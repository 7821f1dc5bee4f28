"""Sustained ingest over OTLP/HTTP, beside MLflow's server in the same run.

    python -m benchmarks.ingest [--mlflow PATH/TO/bin/mlflow] [--release CHECKOUT] [--stored N]

Spans count once they are acknowledged and can be queried as requests. The sender shares the
machine's cores with the server. Linux only, as memory is read from /proc.
"""

import argparse
import http.client
import itertools
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import httpx

from benchmarks import measuring, stores
from benchmarks.otlp_load import SPANS, TRACES, Template
from tailgate_collector.pipeline import Writer, deliveries
from tailgate_collector.pipeline.queue import MAX_WAITING_SPANS
from tailgate_sql.store import Store
from tests.support.processes import eventually, serving

SENDERS = 3
HEADERS = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}


def deliver(connection, body):
    """It is repeated until it is acknowledged."""
    for _ in range(600):
        connection.request("POST", "/v1/traces", body, HEADERS)
        (response := connection.getresponse()).read()
        if response.status == 200:
            return
        time.sleep(0.1)
    raise AssertionError(response.status)


@contextmanager
def ingesting(url, rate):
    templates, stop = [Template(seed) for seed in range(10)], threading.Event()

    def send():
        with httpx.Client(headers=HEADERS, timeout=60) as client:
            began = time.monotonic()
            for number, template in enumerate(itertools.cycle(templates)):
                if stop.wait(began + number * SPANS / rate - time.monotonic()):
                    return
                client.post(f"{url}/v1/traces", content=template.body()).raise_for_status()

    (sender := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


def send(url, templates, requests, senders=SENDERS):
    numbers = itertools.count()

    def sender(_):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=300)
        while (number := next(numbers)) < requests:
            deliver(connection, templates[number % len(templates)].body())

    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(sender, range(senders)))


def tailgate_rates(name, program, folder, templates, measured, stored):
    """Spans a second into an empty store, and again once it holds `stored`."""
    folder.mkdir(exist_ok=True)
    (folder / "budgets.toml").write_text(stores.BUDGETS)
    rates, sent = [], 0
    with serving(folder, program=program) as server, httpx.Client() as client:

        def is_stored():
            return client.get(f"{server.otlp_http_url}/healthz").json()["accepted"] == sent * SPANS

        for spans in (20 * SPANS, measured, stored - measured, measured):
            if (requests := spans // SPANS) <= 0:
                continue
            with measuring.watching(server.process.pid) as use:
                send(server.otlp_http_url, templates, requests)
                sent += requests
                eventually(is_stored)
            rates.append(requests * SPANS / use.seconds)
            print(
                f"{name}, up to {sent * SPANS:>10,} spans: {rates[-1]:,.0f} a second, "
                f"{use.cpu_s / requests / SPANS * 1e6:.1f} µs of CPU each, {use.peak_mb:.0f} MB",
                flush=True,
            )
    with duckdb.connect(path := folder / "tailgate.duckdb", read_only=True) as plain:
        assert plain.execute("SELECT count(*) FROM requests").fetchall() == [(sent * TRACES,)]
        ((used,),) = plain.execute(
            "SELECT used_blocks * block_size FROM pragma_database_size()"
        ).fetchall()
    sizes = (f"{size / (sent * SPANS):.1f}" for size in (path.stat().st_size, used))
    print("{} on disk: {} bytes a span, of which {} are in use".format(name, *sizes))
    return rates[1], rates[-1]


def profile(folder, templates, batches=12):
    """CPU for each stage, one after the other in one process, in batches of the largest size."""
    spent = Counter()

    @contextmanager
    def stage(name):
        began = time.process_time()
        yield
        spent[name] += time.process_time() - began

    count = MAX_WAITING_SPANS // SPANS
    with closing(Store.open(folder / "profile.duckdb")) as store:
        writer = Writer(store)
        for _ in range(batches):
            bodies = [templates[n % len(templates)].body() for n in range(count)]
            with stage("parse"):
                parsed = list(map(deliveries.from_protobuf, bodies))
            with stage("table"):
                plain = writer.prepare(deliveries.tables_of(parsed))
            with stage("attribution"):
                prepared = writer.prepare([plain.split.spans], attributes=True)
            began = time.process_time()
            with stage("commit"):
                writer.write(
                    prepared,
                    lambda _: spent.update(insert=(s := time.process_time() - began), commit=-s),  # noqa: B023
                    live=True,
                )
            with stage("rollups"):
                writer.catch_up()
    each = {name: seconds / batches / count / SPANS * 1e6 for name, seconds in spent.items()}
    floor = sum(each[name] for name in ("parse", "table", "insert", "commit"))
    print(", ".join(f"{name} {us:.1f}" for name, us in each.items()), "µs a span")
    print(f"{sum(each.values()):.1f} µs in all; decoding and inserting alone, {floor:.1f}")


def mlflow_rate(command, folder, templates, requests=40):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, store = f"http://127.0.0.1:{port}", folder / "mlflow.db"
    options = ["--port", str(port), "--workers", "1", "--backend-store-uri", f"sqlite:///{store}"]
    # Its job runners would take the cores for minutes, and its telemetry would call out.
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    server = subprocess.Popen(
        [command, "server", *options],
        cwd=folder,
        env=os.environ | quiet,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def is_up():
        try:
            return httpx.get(f"{url}/health").is_success
        except httpx.TransportError:
            return False

    try:
        eventually(is_up, 300)
        rates = []
        for senders in (SENDERS, 1, SENDERS):  # the first round warms it up; the best one counts
            began = time.perf_counter()
            send(url, templates, requests // 2, senders)
            rates.append(requests // 2 * SPANS / (time.perf_counter() - began))
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(60)
    print(f"MLflow: {max(rates):,.0f} spans a second")
    return max(rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", help="its command, from an environment of its own")
    parser.add_argument("--measured", type=int, default=2_000_000, help="spans in each measurement")
    parser.add_argument("--stored", type=int, default=10_000_000)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the store")
    measuring.add_release_option(parser)
    options = parser.parse_args()
    templates = [Template(seed) for seed in range(100)]
    with tempfile.TemporaryDirectory() as scratch:
        profile(Path(scratch), templates)
        rates = {}
        for name, program in measuring.programs(options).items():
            folder = (options.keep or Path(scratch)) / name
            empty, full = tailgate_rates(
                name, program, folder, templates, options.measured, options.stored
            )
            print(f"With {options.stored:,} stored: {full / empty:.0%} of the rate when empty")
            rates[name] = empty
        if options.mlflow:
            rates["MLflow"] = mlflow_rate(options.mlflow, Path(scratch), templates)
        for name, rate in list(rates.items())[1:]:
            print(f"{rates['this'] / rate:.2f} times as fast as {name}")


if __name__ == "__main__":
    main()

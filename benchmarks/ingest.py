"""Sustained ingest over OTLP/HTTP, beside MLflow's server in the same run.

    python -m benchmarks.ingest [--mlflow PATH/TO/bin/mlflow] [--stored 10000000]

Spans count once they are acknowledged and can be queried as requests. The sender shares the
machine's cores with the server. Linux only, as memory is read from /proc.
"""

import argparse
import http.client
import itertools
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks import stores
from benchmarks.otlp_load import SPANS, TRACES, Template
from tests.support.processes import eventually, serving

SENDERS = 3
HEADERS = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}


def send(url, templates, requests, senders=SENDERS):
    """Each request is repeated until it is acknowledged."""
    numbers = itertools.count()

    def sender(_):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=300)
        while (number := next(numbers)) < requests:
            body = templates[number % len(templates)].body()
            for _ in range(60):
                connection.request("POST", "/v1/traces", body, HEADERS)
                (response := connection.getresponse()).read()
                if response.status == 200:
                    break
                time.sleep(0.1)
            assert response.status == 200, response.status

    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(sender, range(senders)))


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def tailgate_rates(folder, templates, measured, stored):
    """Spans a second into an empty store, and again once it holds `stored`."""
    (folder / "budgets.toml").write_text(stores.BUDGETS)
    rates, sent = [], 0
    with serving(folder) as server:
        for spans in (20 * SPANS, measured, stored - measured, measured):
            began, requests = time.perf_counter(), max(spans, 0) // SPANS
            send(server.otlp_http_url, templates, requests)
            sent += requests
            eventually(lambda: server.sql("SELECT count(*) FROM requests") == [(sent * TRACES,)])  # noqa: B023
            rates.append(requests * SPANS / (time.perf_counter() - began))
            peak = peak_megabytes(server.process.pid)
            print(f"Up to {sent * SPANS:>10,} spans: {rates[-1]:,.0f} a second, peak {peak:.0f} MB")
    size = sum(file.stat().st_size for file in folder.glob("tailgate.duckdb*"))
    print(f"Tailgate on disk: {size / (sent * SPANS):.0f} bytes a span")
    return rates[1], rates[3]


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
    options = parser.parse_args()
    templates = [Template(seed) for seed in range(100)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        empty, full = tailgate_rates(folder, templates, options.measured, options.stored)
        print(f"With {options.stored:,} stored: {full / empty:.0%} of the rate when empty")
        if options.mlflow:
            peer = mlflow_rate(options.mlflow, Path(scratch), templates)
            print(f"Tailgate is {empty / peer:.0f} times as fast")


if __name__ == "__main__":
    main()

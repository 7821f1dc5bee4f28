"""Runs real libraries against a stand-in model and a real collector. See README.md."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx

from integrations import environments
from integrations.cases import all_cases, close, compare, read_requests
from integrations.model import serving_model
from integrations.record import record
from tailgate_analysis import connect
from tests.support.processes import eventually, serving

TIMEOUT_S = 300


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(port, process):
    def listening():
        assert process.poll() is None, "it exited before it listened"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(listening, TIMEOUT_S)


@contextmanager
def running(command, log, **options):
    """A shell command, stopped afterwards together with its children."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, shell=True, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def serving_redis(folder):
    port = free_port()
    # At the usual 10 Hz, a blocking command's timeout is up to 100 ms late.
    command = f"exec redis-server --bind 127.0.0.1 --port {port} --hz 500 --save ''"
    with running(command, folder / "redis.log", cwd=folder) as process:
        wait_for_port(port, process)
        yield f"redis://127.0.0.1:{port}"


def call(case, port):
    """Returns how long each request after the warm-up took, in ms."""

    def get(_):
        began = time.monotonic()
        client.get(f"http://127.0.0.1:{port}{case.path}", headers={"Connection": "close"})
        return (time.monotonic() - began) * 1000

    with (
        httpx.Client(trust_env=False, timeout=TIMEOUT_S) as client,
        ThreadPoolExecutor(case.clients) as pool,
    ):
        list(pool.map(get, range(case.warm_up)))
        return list(pool.map(get, range(case.requests)))


def run_application(case, collector, folder):
    """For a server, returns the durations that its client saw."""
    port, count = free_port(), case.warm_up + case.requests
    with ExitStack() as stack:
        env = environments.variables(case.folder) | {
            "OPENAI_BASE_URL": stack.enter_context(serving_model()),
            "OPENAI_API_KEY": "none",
            "COLLECTOR_URL": collector.otlp_http_url,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.otlp_http_url,
            "COLLECTOR_GRPC_URL": f"http://{collector.otlp_grpc_address}",
            "PORT": str(port),
            "REQUESTS": str(count),
            "SCRATCH": str(folder),
        }
        if case.redis:
            env["REDIS_URL"] = stack.enter_context(serving_redis(folder))
        exports = "".join(f'export {key}="{value}"; ' for key, value in case.env.items())
        process = stack.enter_context(
            running(f"{exports}exec {case.command}", folder / "app.log", cwd=case.folder, env=env)
        )
        if case.path is None:
            assert process.wait(TIMEOUT_S) == 0, "the application failed"
            return None
        wait_for_port(port, process)
        durations_ms = call(case, port)
        time.sleep(6)  # OpenTelemetry exports every 5 s, and uvicorn skips the flush on SIGTERM
        process.terminate()
        process.wait(TIMEOUT_S)
        return durations_ms


def check(case, folder, recording):
    environments.install(case.folder)
    with serving(folder, "--no-dashboard", *case.budgets) as collector:
        durations_ms = run_application(case, collector, folder)
    requests = read_requests(connect(folder / "tailgate.duckdb"), case)
    count, measured = case.warm_up + case.requests, requests[case.warm_up :]
    figures = [("requests", count, len(requests), len(requests) == count)]
    if measured:
        figures += compare(measured, case.expected)
    if measured and durations_ms:
        found = median(request["duration_ms"] for request in measured)
        figures.append(close("duration, by the client's clock", round(median(durations_ms)), found))
    if case.quiet:
        lines = len((folder / "app.log").read_text().splitlines())
        figures.append(("lines in the log", 0, lines, lines == 0))
    for figure, expected, found, right in figures:
        print(f"  {'ok   ' if right else 'WRONG'} {figure}: {found} (expected {expected})")
    if recording and measured:
        record(case, measured, folder)
    return all(right for *_, right in figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="integrations or cases; all by default")
    parser.add_argument("--record", action="store_true", help="save the fixtures that CI replays")
    parser.add_argument("--keep", action="store_true", help="keep each store and log")
    options = parser.parse_args()
    cases = list(all_cases())
    known = {name for case in cases for name in (case.name, case.folder.name)}
    names = set(options.names) or known
    if unknown := names - known:
        parser.error(f"no integration {min(unknown)}; choose from {', '.join(sorted(known))}")

    failed = []
    for case in cases:
        if not names & {case.name, case.folder.name}:
            continue
        print(case.name, flush=True)
        with ExitStack() as stack:
            if options.keep:
                folder = Path(tempfile.mkdtemp(prefix=f"{case.name}-"))
                print(f"  in {folder}")
            else:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            try:
                passed = check(case, folder, options.record)
            except (AssertionError, subprocess.SubprocessError, httpx.HTTPError) as error:
                passed = False
                print(f"  WRONG {error}")
            if not passed:
                failed.append(case.name)
                for log in sorted(folder.glob("*.log")):
                    print(f"--- {log.name}\n{log.read_text()[-3000:]}")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()

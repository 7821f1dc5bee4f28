"""Starts the demo: a throwaway store with its history, a server, and the sample service."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from tailgate_budgets import BudgetsFile, TailgateError, load
from tailgate_demo import BUDGETS_PATH, PRICES_PATH
from tailgate_demo.history import simulate
from tailgate_demo.load_sweep import simulate_sweep
from tailgate_server.http.listeners import LOOPBACK, listen
from tailgate_server.running import Server, Settings, running
from tailgate_server.writing import open_writer
from tailgate_sql.files import Location

_USUAL_PORT = 8501


@contextmanager
def running_demo(
    port: int | None, otlp_http_port: int, otlp_grpc_port: int
) -> Iterator[tuple[Server, Settings]]:
    with tempfile.TemporaryDirectory(prefix="tailgate-demo-") as folder:
        store, budgets = Path(folder, "demo.duckdb"), copy_settings(Path(folder))
        with ThreadPoolExecutor(1) as meanwhile:
            filling = meanwhile.submit(fill, store, budgets)
            import_module("tailgate_dashboard.app")
            filling.result()
        ports = (default_port() if port is None else port, otlp_http_port, otlp_grpc_port)
        settings = Settings(store, BudgetsFile(budgets), LOOPBACK, *ports)
        with running(settings) as server, sample_service(server.otlp_http_url):
            yield server, settings


def copy_settings(folder: Path) -> Path:
    """Returns the budgets file."""
    for sample in (BUDGETS_PATH, PRICES_PATH):
        shutil.copyfile(sample, folder / sample.name)
    return folder / BUDGETS_PATH.name


def fill(store: Location, budgets: Path) -> None:
    declared = load(budgets)
    with open_writer(store, declared) as writer:
        writer.use_rules(declared.rules)
        now_ns = time.time_ns()
        writer.write(simulate(now_ns).vstack(simulate_sweep(now_ns)))


def default_port() -> int:
    try:
        for listener in listen(LOOPBACK, _USUAL_PORT, "--port"):
            listener.close()
    except TailgateError:
        return 0
    return _USUAL_PORT


@contextmanager
def sample_service(endpoint: str) -> Iterator[None]:
    command = [sys.executable, "-m", "tailgate_demo.service", "--endpoint", endpoint]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as service:
        try:
            yield
        finally:
            service.terminate()

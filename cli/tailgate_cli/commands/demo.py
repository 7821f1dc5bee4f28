import os
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Option

from tailgate_budgets import BudgetsFile, TailgateError
from tailgate_cli.commands.serve import announce
from tailgate_cli.options import port_option
from tailgate_cli.output.terminal import say
from tailgate_demo import BUDGETS_PATH, PRICES_PATH

_USUAL_PORT = 8501


def demo(
    port: Annotated[int | None, port_option("The dashboard; 8501 if that is free.")] = None,
    otlp_http_port: Annotated[int, port_option("OTLP over HTTP.")] = 0,
    otlp_grpc_port: Annotated[int, port_option("OTLP over gRPC.")] = 0,
    browser: Annotated[bool, Option(help="Open the dashboard in a browser.")] = True,
) -> None:
    """Run a sample RAG service with a day of simulated history, in a throwaway store."""
    from tailgate_server.http.listeners import LOOPBACK
    from tailgate_server.running import Settings, running, stop_signal

    stop = stop_signal()
    say("Simulating a day of traffic…")
    with tempfile.TemporaryDirectory(prefix="tailgate-demo-") as folder:
        store, budgets = Path(folder, "demo.duckdb"), Path(folder, "budgets.toml")
        for sample in (BUDGETS_PATH, PRICES_PATH):
            Path(folder, sample.name).write_bytes(sample.read_bytes())
        ports = (_default_port() if port is None else port, otlp_http_port, otlp_grpc_port)
        with ThreadPoolExecutor(1) as meanwhile:
            filling = meanwhile.submit(_fill, store)
            import_module("tailgate_dashboard.app")
            filling.result()
        settings = Settings(store, BudgetsFile(budgets), LOOPBACK, *ports)
        with running(settings) as server, _sample_service(server.otlp_http_url):
            announce(server)
            say(f"All data here is simulated. Try: tailgate check --db {store} --budgets {budgets}")
            say("Ctrl-C stops the demo and deletes its store.")
            if browser and _has_screen():
                webbrowser.open(server.url)
            while not stop.wait(0.5):
                pass


def _fill(store: Path) -> None:
    from tailgate_demo.history import simulate
    from tailgate_demo.load_sweep import simulate_sweep
    from tailgate_server.writing import open_writer

    with open_writer(store) as writer:
        now_ns = time.time_ns()
        writer.write(simulate(now_ns).vstack(simulate_sweep(now_ns)))


def _default_port() -> int:
    from tailgate_server.http.listeners import LOOPBACK, listen

    try:
        for trial in listen(LOOPBACK, _USUAL_PORT, "--port"):
            trial.close()
    except TailgateError:
        return 0
    return _USUAL_PORT


def _has_screen() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


@contextmanager
def _sample_service(endpoint: str) -> Iterator[None]:
    command = [sys.executable, "-m", "tailgate_demo.service", "--endpoint", endpoint]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as service:
        try:
            yield
        finally:
            service.terminate()

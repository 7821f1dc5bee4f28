"""Runs the real `tailgate` command."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tailgate_analysis import connect

COMMAND = [sys.executable, "-m", "tailgate_cli"]
FREE_PORTS = ["--port", "0", "--otlp-http-port", "0", "--otlp-grpc-port", "0"]


def environment(**extra):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "TAILGATE_"))}
    return inherited | extra


def tailgate(*arguments, cwd, **options):
    options.setdefault("env", environment())
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, **options)


def eventually(probe, seconds=30):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.05)
    return value


@dataclass
class Server:
    process: subprocess.Popen
    folder: Path
    url: str
    otlp_http_url: str
    otlp_grpc_address: str

    @property
    def log(self):
        return (self.folder / "server.log").read_text()

    def sql(self, query):
        budgets = self.folder / "budgets.toml"
        store = connect(
            self.folder / "tailgate.duckdb", budgets=budgets if budgets.exists() else None
        )
        return store.sql(query).rows()

    def json(self, *arguments):
        return json.loads(tailgate(*arguments, "--format", "json", cwd=self.folder).stdout)


@contextmanager
def serving(folder, *arguments, command="serve", env=None, program=COMMAND):
    """A server on free ports, for the store and budgets file of `folder`."""
    log = Path(folder) / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*program, command, *FREE_PORTS, *map(str, arguments)],
            cwd=folder,
            env=env or environment(),
            stdout=output,
            stderr=subprocess.STDOUT,
        )

    def addresses():
        assert process.poll() is None, log.read_text()
        return re.search(r"Dashboard +(\S+)\nOTLP/HTTP +(\S+)\nOTLP/gRPC +(\S+)\n", log.read_text())

    try:
        yield Server(process, Path(folder), *eventually(addresses, 90).groups())
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()

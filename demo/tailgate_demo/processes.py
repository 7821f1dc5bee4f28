"""A lake's processes on loopback: S3, Dask, receivers, the role `attribute` and dashboards."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tailgate_budgets import TailgateError
from tailgate_server.http.listeners import LOOPBACK

OBJECT_STORE = "object-store"

_BUCKET = "tailgate"
_START_S, _STOP_S = 120, 10
_WEED_PORTS = ("master.port", "volume.port", "filer.port", "s3.port")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class Processes:
    """Each has a name, a log in `folder`, and the same command and ports every time it starts."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        own = ("AWS_", "DASK_", "OTEL_", "TAILGATE_")
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(own) and not name.upper().endswith("_PROXY")
        }
        self.variables = {"TAILGATE_CACHE": str(folder / "cache")}  # that reach its lake
        self._commands: dict[str, Sequence[str]] = {}

    def start(self, name: str, command: Sequence[str] = ()) -> None:
        self._commands[name] = command or self._commands[name]
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                self._commands[name],
                cwd=self.folder,
                env=self.environment | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def serve(self, name: str, *options: object) -> None:
        self.start(name, [sys.executable, "-m", "tailgate_cli", "serve", *map(str, options)])

    def restart_ended(self) -> list[str]:
        ended = [name for name, process in self.running.items() if process.poll() is not None]
        for name in ended:
            self.start(name)
        return ended

    def wait_for(self, name: str, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_S
        while self.running[name].poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError, TailgateError):
                if is_ready():
                    return
            time.sleep(0.2)
        said = (self.folder / f"{name}.log").read_text(errors="replace").strip().splitlines()[-3:]
        raise TailgateError(f"{name} did not start: {' '.join(said)}")

    def wait_for_reply(self, name: str, url: str) -> None:
        self.wait_for(name, lambda: httpx.get(url, trust_env=False))

    def close(self) -> None:
        for name, process in reversed(self.running.items()):
            process.kill() if name == OBJECT_STORE else process.terminate()  # its data goes anyway
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_S)
            process.kill()

    def start_object_store(self) -> str:
        """SeaweedFS, with keys made for it. Returns the lake's URL."""
        if not (weed := shutil.which("weed")):
            raise TailgateError(
                "there is no `weed` on the PATH; install SeaweedFS from conda-forge"
            )
        keys = {"accessKey": secrets.token_hex(10), "secretKey": secrets.token_hex(20)}
        owner = {"name": "tailgate", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
        (config := self.folder / "s3.json").write_text(json.dumps({"identities": [owner]}))
        names = [*_WEED_PORTS, *(f"{name}.grpc" for name in _WEED_PORTS)]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        (self.folder / "objects").mkdir()
        options = {
            **ports,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "dir": self.folder / "objects",
            "s3.config": config,
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "master.electionTimeout": "1s",
            "volume.max": 0,
            "filer.localSocket": self.folder / "filer.sock",
            "s3.localSocket": self.folder / "s3.sock",
        }
        self.start(
            OBJECT_STORE, [weed, "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
        )
        self.variables |= {
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",  # for deltalake and Polars by themselves
        }
        # To SeaweedFS a bucket is a folder, and this waits for it to have a volume as well.
        first = f"http://{LOOPBACK}:{ports['filer.port']}/buckets/{_BUCKET}/ready"
        self.wait_for(
            OBJECT_STORE, lambda: httpx.put(first, content=b"1", trust_env=False).is_success
        )
        self.wait_for_reply(OBJECT_STORE, self.variables["AWS_ENDPOINT_URL"])
        return f"s3://{_BUCKET}/lake"

    def start_dask(self, workers: int) -> str:
        """Returns the scheduler's address."""
        address = f"tcp://{LOOPBACK}:{free_ports(1)[0]}"
        self.serve("scheduler", "--role", "scheduler", "--scheduler", address)
        for number in range(1, workers + 1):
            self.serve(f"worker-{number}", "--role", "worker", "--scheduler", address)
        return address

    def start_roles(
        self, lake: str, scheduler: str, receivers: int, dashboard_ports: Sequence[int]
    ) -> list[str]:
        """Returns the receivers' OTLP/HTTP addresses, once they and the dashboards answer."""
        otlp = [("--otlp-http-port", a, "--otlp-grpc-port", b) for a, b in _pairs(receivers)]
        shared, urls = ("--lake", lake, "--scheduler", scheduler), {}
        self.serve("attribute", "--role", "attribute", *shared)
        for number, ports in enumerate(otlp, 1):
            self.serve(name := f"receiver-{number}", "--role", "receive", "--lake", lake, *ports)
            urls[name] = f"http://{LOOPBACK}:{ports[1]}"
        endpoints = list(urls.values())
        for number, port in enumerate(dashboard_ports, 1):
            options = ("--role", "dashboard", *shared, "--port", port, *otlp[0])
            self.serve(name := f"dashboard-{number}", *options)
            urls[name] = f"http://{LOOPBACK}:{port}"
        for name, url in urls.items():
            self.wait_for_reply(name, f"{url}/healthz")
        return endpoints


def _pairs(count: int) -> Iterator[tuple[int, int]]:
    ports = free_ports(2 * count)
    return zip(ports[::2], ports[1::2], strict=True)


@contextmanager
def using(variables: dict[str, str]) -> Iterator[None]:
    """Lets this process reach the lake of some `Processes`, and no other."""
    earlier = dict(os.environ)
    for name in earlier:
        if name.startswith("AWS_") or name.upper().endswith("_PROXY"):
            del os.environ[name]
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(earlier)

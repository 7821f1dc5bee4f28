"""Runs Dask's scheduler and workers. Both run any code that they are sent."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import dask
from distributed import LocalCluster, Scheduler, Security, Worker
from distributed.utils import get_ip

from tailgate_budgets import TailgateError
from tailgate_cluster.workers.on_dask import DaskWorkers

LOOPBACK = "127.0.0.1"
USUAL_SCHEDULER = f"tcp://{LOOPBACK}:8786"
# A worker is one core's worth. Its second thread waits on the object store, or answers a scan.
WORKER_ENVIRONMENT = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

_THREADS = 2
_RETRY_EVERY_S = 1
_HTTP = f"{LOOPBACK}:0"  # Dask always serves HTTP, by default to everyone
_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.tick.limit": "30s",
    "distributed.scheduler.worker-ttl": "60s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.comm.timeouts.connect": "5s",
    # Dask would have every freed array given back to the system, and faulted in again.
    "distributed.nanny.pre-spawn-environ": {"MALLOC_TRIM_THRESHOLD_": 2**26, **WORKER_ENVIRONMENT},
}

log = logging.getLogger("tailgate")


def _configure() -> None:
    dask.config.set(_SETTINGS)
    # Each lost connection would fill a page. We say what a user needs to know.
    for name in ("distributed", "distributed.client", "distributed.worker", "tornado", "asyncio"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False


def _secured(address: str, role: str) -> tuple[str, Security]:
    """Beyond loopback, only with certificates on both sides."""
    _configure()
    address = address if "://" in address else f"tcp://{address}"
    try:
        parts = urlsplit(address)
        if parts.scheme not in ("tcp", "tls") or not parts.hostname or parts.port is None:
            raise ValueError
    except ValueError:
        raise TailgateError(
            f"{address!r} is no scheduler's address; write one like {USUAL_SCHEDULER}"
        ) from None
    # To learn its own address on 0.0.0.0, Dask would look up the route to a public DNS server.
    get_ip.__defaults__ = parts.hostname, parts.port
    if parts.scheme == "tcp":
        if not _is_loopback(parts.hostname):
            raise TailgateError(
                f"Dask runs any code that it is sent, so {parts.hostname} needs TLS; write "
                "tls://HOST:PORT, and give it certificates as docs/cluster.md shows"
            )
        return address, Security(require_encryption=False)
    security = Security(require_encryption=True)
    if not all(getattr(security, name) for name in ("tls_ca_file", f"tls_{role}_cert")):
        raise TailgateError(
            f"{address} needs certificates; set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and "
            f"DASK_DISTRIBUTED__COMM__TLS__{role.upper()}__CERT and __KEY"
        )
    try:
        security.get_connection_args(role)
    except OSError as error:
        raise TailgateError(
            f"cannot use the certificates: {error.strerror}; check DASK_DISTRIBUTED__COMM__TLS__*"
        ) from None
    return address, security


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def connected(address: str) -> DaskWorkers:
    return DaskWorkers(*_secured(address, "client"))


@contextmanager
def local_cluster(workers: int) -> Iterator[DaskWorkers]:
    """With keys of its own, so that no other user of this machine can send it code."""
    _configure()
    security = Security.temporary()
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=_THREADS,
        host=LOOPBACK,
        security=security,
        dashboard_address=None,
        worker_dashboard_address=_HTTP,
        scheduler_kwargs={"dashboard": False, "dashboard_address": _HTTP},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        preload=["tailgate_cluster.jobs"],
    )
    with cluster, closing(DaskWorkers(cluster.scheduler_address, security)) as client:
        yield client


def run_scheduler(
    address: str, host: str, stop: threading.Event, announce: Callable[[str], None]
) -> None:
    """A `host` other than loopback is listened on in place of the address's."""
    if not _is_loopback(host):
        address = re.sub(r"[^/]*(:\d+)$", lambda port: f"{host}{port[1]}", address)
    address, security = _secured(address, "scheduler")

    async def serve() -> None:
        try:
            scheduler = await Scheduler(host=address, security=security, dashboard_address=_HTTP)
        except (OSError, RuntimeError) as error:
            raise TailgateError(
                f"cannot listen on {address}: {error.__cause__ or error}; name another --scheduler"
            ) from error
        announce(scheduler.address)
        await _until_stopped(scheduler, stop)

    asyncio.run(serve())


def run_worker(address: str, host: str, stop: threading.Event) -> None:
    """Other workers reach it at `host`. It outlives its scheduler, and joins the next."""
    address, security = _secured(address, "worker")
    if not security.require_encryption and not _is_loopback(host):
        raise TailgateError(f"a worker on {host} needs TLS; give --scheduler a tls:// address")
    if not _is_loopback(urlsplit(address).hostname or "") and _is_loopback(host):
        raise TailgateError("other workers must reach this one; give --host this machine's address")

    for name, value in WORKER_ENVIRONMENT.items():
        os.environ.setdefault(name, value)

    async def serve() -> None:
        has_said = False
        while not stop.is_set():
            worker = Worker(
                address,
                host=host,
                nthreads=_THREADS,
                security=security,
                memory_limit=0,
                dashboard_address=_HTTP,
                death_timeout=5,
                preload=["tailgate_cluster.jobs"],
            )
            with suppress(OSError, RuntimeError):
                await worker
                has_said = False
                await _until_stopped(worker, stop)
            if not stop.is_set() and not has_said:
                log.warning("Waiting for the scheduler at %s", address)
                has_said = True
            await asyncio.sleep(0 if stop.is_set() else _RETRY_EVERY_S)

    asyncio.run(serve())


async def _until_stopped(node: Any, stop: threading.Event) -> None:
    while not stop.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(node.finished(), 0.25)
            return
    await node.close()

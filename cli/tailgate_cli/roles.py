"""The options with which `serve` spreads a lake's work over processes."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailgate_budgets import TailgateError
from tailgate_cli.output.terminal import say

if TYPE_CHECKING:
    from tailgate_sql.files import Location

OF_DASK = {"scheduler", "worker"}

_OWN = ("receive", "attribute", "dashboard")
_MOST_USUAL_WORKERS = 8
_MOST_WORKERS = 256


def named(typed: Sequence[str] | None) -> set[str]:
    roles = {role.strip().lower() for each in typed or () for role in each.split(",")}
    if unknown := sorted(roles.difference(_OWN, OF_DASK)):
        raise TailgateError(
            f"{unknown[0]!r} is no role; give {', '.join(_OWN)}, scheduler or worker"
        )
    if roles & OF_DASK and len(roles) > 1:
        raise TailgateError("a scheduler or a worker has no other role; start it by itself")
    return roles


def as_settings(
    store: "Location", roles: set[str], scheduler: str | None, workers: int | None
) -> dict[str, Any]:
    from tailgate_server.settings import Role

    if isinstance(store, Path):
        if roles or scheduler or workers is not None:
            raise TailgateError("--role, --scheduler and --workers are for a lake; add --lake URL")
        return {}
    if scheduler and workers is not None:
        raise TailgateError("--workers starts a local cluster; leave out that or --scheduler")
    if workers is None:
        scheduler = scheduler or os.environ.get("TAILGATE_SCHEDULER")
        workers = min(os.cpu_count() or 1, _MOST_USUAL_WORKERS)
    if not 0 <= workers <= _MOST_WORKERS:
        raise TailgateError(f"--workers is from 0 to {_MOST_WORKERS}; give one for each core")
    return {
        "roles": frozenset(map(Role, roles or _OWN)),
        "scheduler": scheduler,
        "workers": workers,
    }


def run_dask(roles: set[str], scheduler: str | None, host: str, stop: threading.Event) -> None:
    from tailgate_cluster.workers import processes

    address = scheduler or os.environ.get("TAILGATE_SCHEDULER") or processes.USUAL_SCHEDULER
    if "scheduler" in roles:
        processes.run_scheduler(address, host, stop, lambda bound: say(f"Scheduler  {bound}"))
    else:
        say(f"Worker of  {address}")
        processes.run_worker(address, host, stop)

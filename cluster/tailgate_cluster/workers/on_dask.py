"""A client of Dask's scheduler, which connects again when that comes back."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker, Security

from tailgate_cluster.workers.running import NoWorkers, WorkerDied

_CONNECT_S = 3
_LOOK_EVERY_S = 1


class DaskWorkers:
    def __init__(self, address: str, security: Security) -> None:
        self.address, self._security = address, security
        self._client: Any = None
        self._names: list[str] = []
        self._looked_at = -float("inf")
        self._is_closed = False
        self._lock = threading.RLock()

    def width(self) -> int:
        return len(self._connected()[1])

    def _connected(self) -> tuple[Any, list[str]]:
        with self._lock, self._losses():
            if self._is_closed:
                raise NoWorkers("the server is stopping")
            if self._client is None or self._client.status != "running":
                self._disconnect()
                self._client = Client(
                    self.address, security=self._security, timeout=_CONNECT_S, set_as_default=False
                )
            if time.monotonic() > self._looked_at + _LOOK_EVERY_S or not self._names:
                asking = self._client.scheduler.ncores
                self._names = sorted(self._client.sync(asking, callback_timeout=4 * _CONNECT_S))
                self._looked_at = time.monotonic()
            if not self._names:
                raise NoWorkers(
                    f"the scheduler at {self.address} has no worker; start one with --role worker"
                )
            return self._client, self._names

    @contextmanager
    def _losses(self) -> Iterator[None]:
        try:
            yield
        except (OSError, CancelledError, RuntimeError, AttributeError) as error:
            self._disconnect()
            raise NoWorkers(
                f"cannot reach Dask's scheduler at {self.address}; check that it runs, and that "
                "both have the same TLS settings"
            ) from error

    def submit(self, task: Callable[..., Any], *inputs: Any, place: float | None = None) -> Any:
        client, names = self._connected()
        chosen = {} if place is None else {"workers": [names[int(place * len(names))]]}
        key = f"{getattr(getattr(task, 'func', task), '__name__', 'task')}-{uuid4().hex}"
        with self._losses():
            return client.submit(task, *inputs, key=key, allow_other_workers=bool(chosen), **chosen)

    def gather(self, submitted: Sequence[Any]) -> list[Any]:
        try:
            return [self._result(each) for each in submitted]
        except KilledWorker as error:
            raise WorkerDied("workers keep dying; see that they have 2 GB of memory") from error
        except CancelledError as error:
            raise NoWorkers(f"the scheduler at {self.address} dropped its tasks") from error

    def _result(self, future: Any) -> Any:
        """Dask would wait for ever for a worker."""
        while True:
            try:
                return future.result(10 * _LOOK_EVERY_S if future.done() else _LOOK_EVERY_S)
            except TimeoutError:
                if future.status == "error" or self._connected()[0] is not future.client:
                    raise CancelledError from None

    def _disconnect(self) -> None:
        client, self._client, self._names = self._client, None, []
        with suppress(OSError, CancelledError, RuntimeError):
            if client:
                client.close(timeout=_CONNECT_S)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

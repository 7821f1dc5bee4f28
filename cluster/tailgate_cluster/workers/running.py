"""What a job needs of its workers."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from tailgate_budgets import TailgateError

T = TypeVar("T")


class NoWorkers(TailgateError):
    """Tasks could not be run, through no fault of theirs."""


class WorkerDied(NoWorkers):
    """Several did, each while it ran the same task."""


class Workers(Protocol):
    def width(self) -> int:
        """How many tasks are worth running at once."""

    def submit(self, task: Callable[..., Any], *inputs: Any, place: float | None = None) -> Any:
        """`inputs` are what `submit` gave for other tasks. Tasks with a like `place`, from 0 to
        1, tend to run on the same worker."""

    def gather(self, submitted: Sequence[Any]) -> list[Any]: ...

    def close(self) -> None: ...


class Threads:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(self.width(), "tailgate-task")

    def width(self) -> int:
        return min(os.cpu_count() or 1, 4)

    def submit(self, task: Callable[..., Any], *inputs: Any, place: float | None = None) -> Any:
        return self._pool.submit(lambda: task(*(each.result() for each in inputs)))

    def gather(self, submitted: Sequence[Future[Any]]) -> list[Any]:
        return [each.result() for each in submitted]

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


def in_order(workers: Workers, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Only a few results are held at a time."""
    ahead: deque[Any] = deque()
    most = 2 * workers.width()
    for task in tasks:
        ahead.append(workers.submit(task))
        if len(ahead) >= most:
            yield workers.gather([ahead.popleft()])[0]
    while ahead:
        yield workers.gather([ahead.popleft()])[0]

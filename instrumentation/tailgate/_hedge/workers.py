"""A bounded set of threads that never queues work and never holds up the process's exit."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

_IDLE_S = 60

Job = Callable[[], None]


class Workers:
    def __init__(self, most: int) -> None:
        self._unborn = threading.Semaphore(most)
        self._idle: list[SimpleQueue[Job]] = []

    def start(self, job: Job) -> bool:
        """Run `job` now, or return False if every thread is busy."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            if not self._unborn.acquire(blocking=False):
                return False
            inbox = SimpleQueue()
            try:
                threading.Thread(
                    target=self._work, args=(inbox,), name="tailgate-hedge", daemon=True
                ).start()
            except RuntimeError:  # the system has no more, or the interpreter is exiting
                self._unborn.release()
                return False
        inbox.put(job)
        return True

    def _work(self, inbox: SimpleQueue[Job]) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_S)()
            except Empty:
                try:
                    self._idle.remove(inbox)
                except ValueError:  # just taken: a job is on its way
                    continue
                self._unborn.release()
                return
            self._idle.append(inbox)

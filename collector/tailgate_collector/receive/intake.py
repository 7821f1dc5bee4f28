"""Takes request bodies to the queue, with a bound on the memory that they hold on the way."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tailgate_collector.decode.errors import DecodeError, TooLarge
from tailgate_collector.decode.limits import MAX_BODY_BYTES
from tailgate_collector.pipeline.deliveries import Delivery
from tailgate_collector.pipeline.queue import Queue, Unavailable
from tailgate_collector.receive import bodies

# Why a whole export was refused.
NO_TOKEN = "without a valid token"
FOREIGN = "to an unknown host name, or from another site's page"
UNREADABLE = "that could not be read"

LARGE_BYTES = 2**20
_BUSY = "too many large requests are under way"
_MOST_IN_LINE = 8
_WAIT_FOR_TURN_S = 3

# One for the process, as both receivers draw on the same memory.
_large_turn = threading.Lock()
_large_line = threading.Semaphore(_MOST_IN_LINE)


def accept(queue: Queue, decode: Callable[[bytes], Delivery], body: bytes, coding: str) -> Delivery:
    """Decoding takes many times a body's size, so large ones go one at a time."""
    plain = bodies.first_bytes(body, coding, LARGE_BYTES + 1)
    if len(plain) <= LARGE_BYTES:
        queue.put(delivery := decode(plain))
        return delivery
    with _turn():
        queue.put(delivery := decode(bodies.decompress(body, coding)))
        return delivery


def reason_for(error: DecodeError) -> str:
    return "over the size limit" if isinstance(error, TooLarge) else UNREADABLE


@contextmanager
def _turn() -> Iterator[None]:
    if not _large_line.acquire(blocking=False):
        raise Unavailable(_BUSY)
    is_ours = _large_turn.acquire(timeout=_WAIT_FOR_TURN_S)
    _large_line.release()
    if not is_ours:
        raise Unavailable(_BUSY)
    try:
        yield
    finally:
        _large_turn.release()


class Arrivals:
    """Counts the bytes of one event loop's bodies as they come, not as they are announced."""

    def __init__(self) -> None:
        self._held = 0

    def hold(self, size: int, body_size: int) -> None:
        """Large bodies leave a third of the room to small ones."""
        if self._held + size > (2 if body_size > LARGE_BYTES else 3) * MAX_BODY_BYTES:
            raise Unavailable(_BUSY)
        self._held += size

    def release(self, size: int) -> None:
        self._held -= size

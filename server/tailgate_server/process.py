"""Settings of the whole process: its memory, its open files and its signals."""

import ctypes
import platform
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def share_one_heap() -> None:
    """Otherwise each thread, and Arrow beside NumPy, keeps its own peak."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)
        # Each batch would else give its arrays back to the system, and fault them in again.
        _glibc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
        _glibc.mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        pa.set_memory_pool(pa.system_memory_pool())


def release_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
    pa.default_memory_pool().release_unused()


def allow_open_files(wanted: int) -> None:
    """As far as the system allows. The usual limit is 1,024."""
    with suppress(ImportError, OSError, ValueError):
        import resource  # which Windows lacks

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


@contextmanager
def on_stop_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Meanwhile, Ctrl-C and SIGTERM call `handle` with their number."""
    earlier = {}
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        for number in (signal.SIGINT, signal.SIGTERM):
            earlier[number] = signal.signal(number, lambda received, _: handle(received))
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)

"""The ways a process can end, each turned into one last flush."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import NoReturn

from tailgate._core.state import ignore

_last_flush: Callable[[], None] = ignore
_flush: Callable[[], object] = ignore
_imported_in = os.getpid()
_real_exit = os._exit


def on_exit(last_flush: Callable[[], None], flush: Callable[[], object]) -> None:
    global _last_flush, _flush
    _last_flush, _flush = last_flush, flush
    atexit.register(last_flush)


def before_pools_close(callback: Callable[[], None]) -> None:
    """Call it as the main thread ends, while thread pools still take work; `atexit` is later."""
    with suppress(AttributeError, RuntimeError):  # the second if Python is already exiting
        import_module("concurrent.futures.thread")  # the last callback to register runs first
        threading._register_atexit(callback)  # type: ignore[attr-defined]


def watch_sigterm() -> None:
    """Step in only where SIGTERM would kill outright; an application's handler stays."""
    with suppress(ValueError):  # not the main thread
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _terminate)


def watch_worker_exit() -> None:
    """Forked workers leave through `os._exit`, which runs no exit handler."""
    multiprocessing = sys.modules.get("multiprocessing")
    is_worker = os.getpid() != _imported_in or (
        multiprocessing is not None and multiprocessing.parent_process() is not None
    )
    if is_worker and os._exit is _real_exit:
        os._exit = _exit_after_flush


def _exit_after_flush(status: int) -> NoReturn:
    try:
        _last_flush()
    finally:
        _real_exit(status)


def _terminate(number: int, frame: FrameType | None) -> None:
    if signal.getsignal(number) is not _terminate:
        return  # a later handler calls its predecessor, and decides for itself when to exit
    signal.signal(number, signal.SIG_DFL)
    gevent = sys.modules.get("gevent")
    if gevent and isinstance(gevent.getcurrent(), gevent.hub.Hub):
        gevent.spawn(_flush_and_raise, number)  # its event loop may not wait for the flush
    else:
        _flush_and_raise(number)


def _flush_and_raise(number: int) -> None:
    try:
        # The first process of a container survives the signal, and must go on exporting.
        _flush() if os.getpid() == 1 else _last_flush()
    finally:
        signal.raise_signal(number)

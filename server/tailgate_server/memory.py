"""Keeps a long-running server from holding memory that it has finished with."""

import ctypes
import platform

import pyarrow as pa

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Otherwise each thread, and Arrow beside NumPy, keeps its own peak."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)
        pa.set_memory_pool(pa.system_memory_pool())


def give_back() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
    pa.default_memory_pool().release_unused()

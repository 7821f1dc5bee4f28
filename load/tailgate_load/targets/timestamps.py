"""Sockets that ask Linux when a request left and when its answer came (SO_TIMESTAMPING).

The event loop reads an answer when it gets round to it. The kernel's times do not wait for that.
"""

import socket
import struct
import sys
from array import array
from bisect import bisect
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter_ns, time_ns
from typing import Any

SUPPORTED = sys.platform == "linux"

_SO_TIMESTAMPING = 37
_FLAGS = 1 << 1 | 1 << 3 | 1 << 4 | 1 << 11  # TX_SOFTWARE, RX_SOFTWARE, SOFTWARE, OPT_TSONLY
_TIMESPEC = struct.Struct("ll")
_ANCILLARY_BYTES = 256
# A write is stamped at its last byte. More than TCP's first window also waits for the peer.
_FIRST_WINDOW_BYTES = 14_000


@dataclass(slots=True)
class Timestamps:
    """The kernel's times for one request, on the monotonic clock; 0 where it gave none."""

    sent_ns: int = 0
    received_ns: int = 0  # of the latest bytes
    is_done: bool = False
    _read: "array[int]" = field(default_factory=lambda: array("q"))
    _came: "array[int]" = field(default_factory=lambda: array("q"))

    def note_read(self) -> None:
        now = perf_counter_ns()
        self._read.append(now)
        self._came.append(self.received_ns or now)

    def arrival_ns(self, seen_ns: float) -> float:
        """When the piece came that was being read at that moment."""
        piece = bisect(self._read, seen_ns)
        return self._came[piece - 1] if piece else seen_ns


# aiohttp does not say which connection a request takes, but it writes in the request's context.
current: ContextVar[Timestamps | None] = ContextVar("timestamps", default=None)


class _Socket(socket.socket):
    """Under TLS, asyncio passes the encrypted bytes through these same calls."""

    _request: Timestamps | None = None
    _writing_since_ns = 0  # while the time of a request's first write is awaited

    def send(self, data: Any, flags: int = 0, /) -> int:
        is_first = self._take_request()
        return self._wrote(super().send(data, flags), is_first)

    def sendmsg(self, *arguments: Any) -> int:
        is_first = self._take_request()
        return self._wrote(super().sendmsg(*arguments), is_first)

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data: bytes = self._receive(self.recvmsg, size, flags)
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        count: int = self._receive(self.recvmsg_into, [memoryview(buffer)[: nbytes or None]], flags)
        return count

    def _take_request(self) -> bool:
        request, earlier = current.get(), self._request
        if request is None or request is earlier or request.is_done:
            return False
        self._request = request
        # On a new connection the write follows a handshake, which is no lag of the generator's.
        self._writing_since_ns = perf_counter_ns() if earlier else 0
        return True

    def _wrote(self, count: int, is_first: bool) -> int:
        if is_first and count > _FIRST_WINDOW_BYTES:
            self._writing_since_ns = 0
        self._read_send_times()
        return count

    def _receive(self, call: Any, into: Any, flags: int) -> Any:
        try:
            data, ancillary, _, _ = call(into, _ANCILLARY_BYTES, flags)
        except BlockingIOError:  # an unread send time wakes the loop as data would
            self._read_send_times()
            raise
        if data and self._request:
            self._request.received_ns = _moment_ns(ancillary)
        return data

    def _read_send_times(self) -> None:
        with suppress(OSError):
            while True:
                sent_ns = _moment_ns(self.recvmsg(0, _ANCILLARY_BYTES, socket.MSG_ERRQUEUE)[1])
                if self._request and 0 < self._writing_since_ns <= sent_ns:
                    self._request.sent_ns, self._writing_since_ns = sent_ns, 0


def open_socket(address: tuple[Any, ...]) -> socket.socket:
    """An ordinary socket where the kernel has no such times."""
    family, kind, protocol, *_ = address
    if SUPPORTED:
        stamping = _Socket(family, kind, protocol)
        with suppress(OSError):
            stamping.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPING, _FLAGS)
            return stamping
        stamping.close()
    return socket.socket(family, kind, protocol)


def _moment_ns(ancillary: Iterable[tuple[int, int, bytes]]) -> int:
    for level, kind, data in ancillary:
        if (level, kind) == (socket.SOL_SOCKET, _SO_TIMESTAMPING):
            seconds, ns = _TIMESPEC.unpack_from(data)
            age_ns = time_ns() - seconds * 10**9 - ns  # the kernel stamps by the wall clock
            return perf_counter_ns() - age_ns if seconds and age_ns >= 0 else 0
    return 0

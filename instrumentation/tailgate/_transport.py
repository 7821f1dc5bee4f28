"""What the exporter needs of a protocol."""

import os
import threading
from typing import Protocol

from tailgate._config import Destination

# A fork in the middle of an import would leave the child waiting for that import for ever.
_importing = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )


class SendError(Exception):
    def __init__(
        self, reason: str, *, retry: bool, absent: bool = False, wait_s: float = 0
    ) -> None:
        super().__init__(reason)
        self.retry = retry
        self.absent = absent  # nothing listens there, so a flush need not wait
        self.wait_s = wait_s


class Transport(Protocol):
    def send(self, request: bytes) -> bytes:
        """Return the response's body, or raise SendError."""

    def close(self) -> None: ...


def connect(destination: Destination) -> Transport:
    """Runs on the export thread, so the application never waits for these imports."""
    with _importing:
        if not destination.grpc:
            from tailgate._http import HttpTransport

            return HttpTransport(destination)
        try:
            from tailgate._grpc import GrpcTransport
        except ImportError:
            raise SendError("gRPC needs `pip install grpcio`", retry=False) from None
        return GrpcTransport(destination)

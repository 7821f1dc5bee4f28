"""What the exporter needs of a protocol."""

from collections.abc import Mapping
from typing import Any, Protocol

from tailgate._core.span import Span


class SendError(Exception):
    def __init__(
        self, reason: str, *, retry: bool, absent: bool = False, wait_s: float = 0
    ) -> None:
        super().__init__(reason)
        self.retry = retry
        self.absent = absent  # nothing listens there, so a flush need not wait
        self.wait_s = wait_s


class Batch:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.encoded: dict[str, list[bytes]] = {}  # the same spans, by the name of their scope


class Transport(Protocol):
    def send(self, resource: Mapping[str, Any], batch: Batch) -> int:
        """Return how many of the spans were refused, or raise SendError."""

    def close(self) -> None: ...

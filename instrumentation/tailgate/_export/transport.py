"""What the exporter needs of a protocol."""

from collections.abc import Mapping
from typing import Any, Protocol

from tailgate._core.span import Span


class SendError(Exception):
    def __init__(
        self,
        reason: str,
        *,
        retry: bool,
        absent: bool = False,
        wait_s: float = 0,
        advice: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.retry = retry
        self.absent = absent  # nothing listens there, so a flush need not wait
        self.wait_s = wait_s
        self.advice = advice or "run `tailgate serve` there, or check the endpoint"


class Batch:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.encoded: dict[str, list[bytes]] = {}  # the same spans, by the name of their scope
        self.unsampled = 0  # requests since the last batch, which their callers did not sample


class Transport(Protocol):
    reaches_tailgate: bool | None  # None until it has had an answer

    def send(self, resource: Mapping[str, Any], batch: Batch) -> int:
        """Return how many of the spans were refused, or raise SendError."""

    def close(self) -> None: ...

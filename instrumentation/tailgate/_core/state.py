"""What every span consults. `_runtime` fills it in."""

from collections.abc import Callable
from typing import Any, Protocol

MAX_ITEMS = 128  # attributes, events or links on one span
MAX_TEXT = 4096
MAX_WIRE_TEXT = 65_536


def ignore(*_: object) -> None:
    pass


class SpanObserver(Protocol):
    def begin(self, span: Any, outer: dict[str, Any]) -> None: ...
    def end(self, span: Any, watch: Any) -> None: ...


class State:
    def __init__(self) -> None:
        self.off = False
        self.cold = True
        self.sample_rate = 1.0
        self.follow_parent = True
        self.unsampled = 0  # requests that were dropped because their caller was not sampling
        self.open_requests: dict[int, Any] = {}  # by span id
        self.max_attributes = self.max_events = self.max_links = MAX_ITEMS
        self.max_text = MAX_TEXT
        self.profiler: SpanObserver | None = None
        self.emit: Callable[[Any], None] = ignore  # takes each finished span
        self.before_trace: Callable[[], None] = ignore
        self.after_request: Callable[[], None] = ignore


state = State()

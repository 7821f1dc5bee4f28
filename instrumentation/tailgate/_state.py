"""What every span consults. `_runtime` fills it in."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tailgate._span import Span


def ignore(*_: object) -> None:
    pass


class State:
    def __init__(self) -> None:
        self.off = False
        self.cold = True
        self.sample_rate = 1.0
        self.follow_parent = True
        self.emit: Callable[[Span], None] = ignore
        self.before_trace: Callable[[], None] = ignore
        self.after_request: Callable[[], None] = ignore


state = State()

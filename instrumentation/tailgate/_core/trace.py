"""What the spans of one trace share in this process: id, clock and sampling decision."""

import os
import random
from time import perf_counter_ns, time_ns
from typing import Any

from opentelemetry.trace import DEFAULT_TRACE_STATE, SpanContext, TraceState

from tailgate._core.state import state

# A generator of our own: `random.seed` in the application must not repeat ids.
_ids = random.Random()
random_bits = _ids.getrandbits
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)

_SAMPLING_RANGE = 1 << 56
_RANDOM_FLAG = 2


class Trace:
    __slots__ = (
        "_random_flag",
        "epoch_ns",
        "finished",
        "id",
        "remote_parent",
        "sampled",
        "state",
        "wire",
    )

    def __init__(self, parent: SpanContext | None = None) -> None:
        # The wall clock is read once, so a jump in it cannot stretch or reorder spans.
        self.epoch_ns = time_ns() - perf_counter_ns()
        self.wire = b""  # the encoder's cache
        self.finished: list[Any] | None = None  # spans, while a Server-Timing header is to come
        if parent is None:
            self.id = random_bits(128) or 1
            self.remote_parent = self._random_flag = 0
            self.state = DEFAULT_TRACE_STATE
            self._sample()
            return
        self.id = parent.trace_id
        self.remote_parent = parent.span_id if parent.is_remote else 0
        self.state = parent.trace_state
        self.sampled = parent.trace_flags.sampled
        self._random_flag = parent.trace_flags & _RANDOM_FLAG
        if parent.is_remote and not state.follow_parent:
            if "ot" in self.state:
                self.state = self.state.delete("ot")  # the caller's weight is not ours
            self._sample()

    @property
    def flags(self) -> int:
        """W3C's trace flags. A caller's word that the id is random must be passed on."""
        return self.sampled | self._random_flag

    def _sample(self) -> None:
        if state.sample_rate >= 1:
            self.sampled = True
            return
        threshold = round((1 - state.sample_rate) * _SAMPLING_RANGE)
        self.sampled = self.id % _SAMPLING_RANGE >= threshold
        if self.sampled:
            digits = f"{threshold:014x}".rstrip("0") or "0"
            self.state = TraceState([("ot", f"th:{digits}"), *self.state.items()])

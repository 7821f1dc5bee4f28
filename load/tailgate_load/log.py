"""What became of each request of a run, in columns that cost the garbage collector no time."""

from array import array
from collections import Counter
from time import perf_counter_ns, time_ns
from typing import Any

import numpy as np
import orjson

from tailgate import attributes as names
from tailgate_analysis.stats import Floats
from tailgate_collector.decode import values
from tailgate_load.targets.exchange import Exchange

_FEW = 0.01  # the kernel takes a moment to begin its stamping


class Log:
    """A row for each request that was sent, in the order in which they were due."""

    def __init__(self) -> None:
        self.epoch_ns = time_ns() - perf_counter_ns()
        self.trace_hi, self.trace_lo, self.span_id = array("Q"), array("Q"), array("Q")
        self.due_ns, self.sent_ns, self.end_ns = array("q"), array("q"), array("q")
        self.first_output_ms = array("d")
        self.facts: list[bytes] = []  # JSON objects
        self.errors: dict[int, str] = {}
        self.answers: dict[int, Any] = {}
        self.scores: dict[int, dict[str, float]] = {}
        self._by_kernel: Counter[bool | None] = Counter()
        self.finished = 0
        self.complete = 0  # every row before this one has finished

    def __len__(self) -> int:
        return len(self.due_ns)

    def begin(self, exchange: Exchange) -> int:
        self.trace_hi.append(exchange.trace_id >> 64)
        self.trace_lo.append(exchange.trace_id % 2**64)
        self.span_id.append(exchange.span_id)
        self.due_ns.append(exchange.due_ns)
        self.sent_ns.append(perf_counter_ns())
        self.end_ns.append(0)
        self.first_output_ms.append(np.nan)
        self.facts.append(b"{}")
        return len(self) - 1

    def finish(self, row: int, exchange: Exchange) -> None:
        self.end_ns[row] = exchange.end_ns or perf_counter_ns()
        self.sent_ns[row] = exchange.sent_ns or self.sent_ns[row]
        self._by_kernel[exchange.by_kernel] += 1
        self.first_output_ms[row] = exchange.facts.get(names.FIRST_OUTPUT_MS, np.nan)
        try:
            encoded = orjson.dumps(exchange.facts)
        except orjson.JSONEncodeError:
            encoded = orjson.dumps(values.plain(dict(exchange.facts)))
        self.facts[row] = bytes(memoryview(encoded))  # orjson's own buffer is far larger
        if exchange.error:
            self.errors[row] = exchange.error
        elif exchange.answer is not None:
            self.answers[row] = exchange.answer
        self.finished += 1
        while self.complete < len(self) and self.end_ns[self.complete]:
            self.complete += 1

    @property
    def clock(self) -> str:
        """The one that timed the answers."""
        kernel, user = self._by_kernel[True], self._by_kernel[False]
        if not kernel:
            return "user"
        return "kernel" if user <= _FEW * kernel else "mixed"

    def durations_ms(self) -> Floats:
        """Up to the first that is still under way; beyond it, the slow ones would be missing."""
        return _ms(self.end_ns[: self.complete], self.due_ns[: self.complete])

    def lags_ms(self) -> Floats:
        return _ms(self.sent_ns, self.due_ns)


def _ms(later: "array[int]", earlier: "array[int]") -> Floats:
    return np.divide(np.array(later, np.int64) - np.array(earlier, np.int64), 1e6, dtype=np.float64)

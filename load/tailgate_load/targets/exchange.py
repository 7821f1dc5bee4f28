"""One request while it is under way, and what every kind of target must do with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any, Protocol

import polars as pl

from tailgate import attributes as names
from tailgate.internal import carries_content
from tailgate_collector.span_table import Kind

TIMEOUT = "timeout"
ABANDONED = "abandoned"  # by a second Ctrl-C
OUT_OF_RESOURCES = "generator_out_of_resources"


@dataclass(slots=True)
class Exchange:
    """Times are on the monotonic clock."""

    body: int  # its place among the bodies
    trace_id: int
    span_id: int
    run: str
    due_ns: int
    end_ns: int = 0
    error: str | None = None
    refusal: str | None = None  # says why a run would be pointless, should the first one have it
    facts: dict[str, Any] = field(default_factory=dict)  # attributes of its span
    answer: Any = None  # kept only for scoring

    def trace_headers(self) -> dict[str, str]:
        return {
            "traceparent": f"00-{self.trace_id:032x}-{self.span_id:016x}-01",
            "tracestate": f"{names.LOAD_STATE_KEY}={self.run}",
        }

    def note_output(self, piece: Any) -> None:
        """A piece of a stream has come."""
        if names.FIRST_OUTPUT_MS not in self.facts:
            self.facts[names.STREAMING] = True
            if carries_content(piece):
                self.facts[names.FIRST_OUTPUT_MS] = (perf_counter_ns() - self.due_ns) / 1e6


class Target(Protocol):
    label: str  # holds no secret
    kind: Kind
    action_names: list[str]  # what its action may be called, the usual name first

    async def open(self) -> None: ...

    async def send(self, exchange: Exchange) -> None:
        """Return when the answer is complete. A failure is noted on `exchange`, not raised."""

    async def close(self) -> None: ...

    def own_spans(self) -> Iterator[pl.DataFrame]:
        """Spans that the target made in this process."""

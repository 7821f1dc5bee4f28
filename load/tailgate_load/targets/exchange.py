"""One request while it is under way, and what every kind of target must do with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl

from tailgate import attributes as names
from tailgate.internal import Output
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
    sent_ns: int = 0  # if the kernel told
    by_kernel: bool | None = None  # whether it told the end, of an answer that came
    error: str | None = None
    refusal: str | None = None  # says why a run would be pointless, should the first one have it
    facts: dict[str, Any] = field(default_factory=dict)  # attributes of its span
    answer: Any = None  # kept only for scoring
    output: Output | None = None  # while its answer streams

    def trace_headers(self) -> dict[str, str]:
        return {
            "traceparent": f"00-{self.trace_id:032x}-{self.span_id:016x}-01",
            "tracestate": f"{names.LOAD_STATE_KEY}={self.run}",
        }

    def start_stream(self, *, from_wire: bool) -> Callable[[Any], None]:
        """Return what takes each piece of the answer."""
        self.facts[names.STREAMING] = True
        self.output = Output(from_wire=from_wire)
        return self.output.take

    def end_stream(self) -> None:
        if self.output:
            fault, _ = self.output.ending()
            self.error = self.error or fault
            self.facts |= self.output.facts(self.due_ns)
            self.output = None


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

"""One request's spans and phases, laid out on its timeline."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from tailgate import attributes as names
from tailgate_analysis.selection import Source
from tailgate_analysis.traces.lookup import find_requests
from tailgate_analysis.traces.nested import use_own_path
from tailgate_budgets import TailgateError

Interval = tuple[float, float]


@dataclass
class Bar:
    """Times are milliseconds from the start of the request, corrected for clock skew."""

    span_id: str
    name: str
    step: str
    start_ms: float
    end_ms: float
    span: dict[str, Any] | None  # its row of `spans`; None on a phase of the span above it
    estimate: bool = False
    depth: int = 0
    critical: list[Interval] = field(default_factory=list)  # when the path is in this bar itself

    @property
    def critical_ms(self) -> float:
        return sum(end - start for start, end in self.critical)


@dataclass(frozen=True)
class Waterfall:
    request: dict[str, Any]  # its row of `requests`
    bars: list[Bar]  # depth first, siblings by start
    in_trace: list[dict[str, Any]] = field(default_factory=list)  # its trace's requests, by start

    @property
    def scores(self) -> dict[str, float]:
        return dict(json.loads(self.request["scores"] or "{}"))

    @property
    def tags(self) -> dict[str, Any]:
        """The attributes of the request's own span, less those that Tailgate itself sets."""
        return {
            key: value
            for key, value in json.loads(self.request["attributes"]).items()
            if not key.startswith("tailgate.") and key != names.COLD_START
        }


def waterfall(source: Source, trace_id: str, span_id: str | None = None) -> Waterfall:
    """The request `span_id` of a trace, or its longest."""
    in_trace, requests = find_requests(source.reader, trace_id)
    request = next((row for row in requests if span_id in (None, row["span_id"])), None)
    if request is None:
        raise TailgateError(f"that trace has no request {str(span_id)[:40]!r}; check the span id")
    spans, phases = (frame.rows(named=True) for frame in source.reader.trace(in_trace))
    bars = _bars(request["span_id"], spans, phases)
    if bars and bars[0].span and bars[0].span["request_span_id"] != request["span_id"]:
        use_own_path(source.reader, in_trace, [bar.span_id for bar in bars], spans, phases)
        bars = _bars(request["span_id"], spans, phases)
    return Waterfall(request, bars, sorted(requests, key=lambda row: row["started_at"]))


def _bars(root_id: str, spans: list[dict[str, Any]], phases: list[dict[str, Any]]) -> list[Bar]:
    root = next((span for span in spans if span["span_id"] == root_id), None)
    if root is None:  # its spans have passed their retention
        return []
    # A job's request begins with its wait in the broker, before its span does.
    began = min(row["_start_ns"] for row in (root, *phases) if row["span_id"] == root_id)
    if root["clock_shift_ms"] == 0:
        root["duration_ms"] += (root["_start_ns"] - began) / 1e6
        root["_start_ns"] = began
    children = defaultdict(list)
    for row in spans + phases:
        if row is not root:
            children[row.get("_path_parent_id", row["span_id"])].append(row)

    def start_ms(row: dict[str, Any]) -> float:
        shift = row.get("clock_shift_ms", 0) - root["clock_shift_ms"]
        return float((row["_start_ns"] - root["_start_ns"]) / 1e6 + shift)

    bars, pending = [], [(root, 0)]
    while pending:
        row, depth = pending.pop()
        is_span = "name" in row
        below = sorted(children[row["span_id"]], key=start_ms) if is_span else []
        taken = sorted(part for child in below for part in _on_path(child, start_ms(child)))
        bars.append(
            Bar(
                row["span_id"],
                row.get("name", row["step"]),
                "other" if row is root else row["step"],
                start_ms(row),
                start_ms(row) + row["duration_ms"],
                {key: value for key, value in row.items() if key[0] != "_"} if is_span else None,
                estimate=row["step"] == "prefill" and row.get("source") == "client",
                depth=depth,
                critical=_without(_on_path(row, start_ms(row)), taken),
            )
        )
        pending.extend((child, depth + 1) for child in reversed(below))
    return bars


def _on_path(row: dict[str, Any], start: float) -> list[Interval]:
    if row["_path_ns"] is None:
        return [(start, start + row["duration_ms"])]
    moments = [start + offset / 1e6 for offset in row["_path_ns"]]
    return list(zip(moments[::2], moments[1::2], strict=True))


def _without(whole: list[Interval], parts: list[Interval]) -> list[Interval]:
    """`parts` are sorted, do not overlap, and each lies within one interval of `whole`."""
    moments = sorted(moment for start, end in whole + parts for moment in (start, end))
    gaps = zip(moments[::2], moments[1::2], strict=True)
    return [(start, end) for start, end in gaps if end - start > 1e-7]

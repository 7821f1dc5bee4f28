"""Within the steps that changed, the spans that did."""

from dataclasses import dataclass, replace

import polars as pl

from tailgate_analysis.change.causes.model import SpanChange
from tailgate_analysis.change.model import Comparison
from tailgate_sql.read import Filter, Reader

_REQUESTS = 3000
_MOST_STEPS = 3
_MOST_SPANS = 3
_SMALLEST_SHARE = 0.1


@dataclass(frozen=True)
class Requests:
    reader: Reader
    filter: Filter
    count: int


def with_moved_spans(comparison: Comparison, baseline: Requests, candidate: Requests) -> Comparison:
    if comparison.verdict not in ("regression", "improvement") or not comparison.change_ms:
        return comparison
    whole = comparison.change_ms
    larger = [step for step in comparison.steps if step.change_ms / whole >= _SMALLEST_SHARE]
    names = [step.step for step in sorted(larger, key=lambda s: -abs(s.change_ms))[:_MOST_STEPS]]
    before, after = (
        side.reader.span_means(side.filter.sampled(side.count, _REQUESTS), names)
        for side in (baseline, candidate)
    )
    moved = (
        before.join(after, on=["step", "name", "service"], how="full", coalesce=True, suffix="_now")
        .fill_null(0)
        .with_columns(moved=(pl.col("ms_now") - pl.col("ms")) * (1 if whole > 0 else -1))
        .filter(pl.col("moved") > _SMALLEST_SHARE * pl.col("moved").max().clip(0).over("step"))
        .sort(-pl.col("moved"), "name", "service")
    )

    def spans_of(step: str) -> list[SpanChange]:
        rows = moved.filter(step=step).select(
            "name", "service", "ms", "ms_now", "calls", "calls_now"
        )
        return [SpanChange(*row) for row in rows.head(_MOST_SPANS).rows()]

    return replace(comparison, steps=[replace(s, spans=spans_of(s.step)) for s in comparison.steps])

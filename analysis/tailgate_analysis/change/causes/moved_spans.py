"""Adds to a comparison what only the store can tell: further causes, the service and the spans."""

from dataclasses import replace

import polars as pl

from tailgate_analysis.change.causes.blocked_loop import with_blocked_loop
from tailgate_analysis.change.causes.detours import with_cache_misses, with_retries
from tailgate_analysis.change.causes.other_actions import with_other_actions
from tailgate_analysis.change.causes.services import with_services
from tailgate_analysis.change.causes.sides import Requests as Requests
from tailgate_analysis.change.model import Comparison, SpanChange

_SPAN = ["step", "name", "service", "callee"]
_MOST_STEPS = 3
_MOST_SPANS = 3
_SMALLEST_SHARE = 0.1
_FEWEST_REQUESTS = 10


def with_moved_spans(comparison: Comparison, *sides: Requests) -> Comparison:
    is_settled = comparison.verdict == "no_change" and not comparison.root_cause
    if is_settled or not comparison.change_ms or not comparison.steps:
        return comparison
    if comparison.root_cause and all(len(side.sample) >= _FEWEST_REQUESTS for side in sides):
        for explain in (with_other_actions, with_retries, with_cache_misses, with_blocked_loop):
            comparison = explain(comparison, *sides)
    times = [side.reader.span_times(side.part) for side in sides]
    before, after = (
        each.group_by(_SPAN).agg(pl.col("ms", "calls").sum() / each["request"].n_unique())
        for each in times
    )
    moved = before.join(
        after, _SPAN, "full", coalesce=True, suffix="_now", nulls_equal=True
    ).with_columns(pl.exclude(_SPAN).fill_null(0).round(9))  # the order of summing must not show
    # A side whose spans have expired would make every span of the other look new.
    if before.is_empty() or after.is_empty():
        return comparison
    if comparison.verdict != "improvement":
        comparison = with_services(comparison, moved.sort(_SPAN), *times)
    is_change = comparison.verdict in ("regression", "improvement")
    return _with_spans(comparison, moved) if is_change else comparison


def _with_spans(comparison: Comparison, moved: pl.DataFrame) -> Comparison:
    whole = comparison.change_ms or 1
    larger = [step for step in comparison.steps if step.change_ms / whole >= _SMALLEST_SHARE]
    names = [step.step for step in sorted(larger, key=lambda s: -abs(s.change_ms))[:_MOST_STEPS]]
    moved = (
        moved.filter(pl.col("step").is_in(names))
        .with_columns(moved=(pl.col("ms_now") - pl.col("ms")) * (1 if whole > 0 else -1))
        .filter(pl.col("moved") > _SMALLEST_SHARE * pl.col("moved").max().clip(0).over("step"))
        .sort(-pl.col("moved"), *_SPAN)
    )

    def spans_of(step: str) -> list[SpanChange]:
        rows = moved.filter(step=step).select(
            "name", "service", "ms", "ms_now", "calls", "calls_now", "callee"
        )
        return [SpanChange(*row) for row in rows.head(_MOST_SPANS).rows()]

    return replace(comparison, steps=[replace(s, spans=spans_of(s.step)) for s in comparison.steps])

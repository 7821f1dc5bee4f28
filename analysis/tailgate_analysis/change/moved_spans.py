"""Within the steps that changed, the spans that did."""

from dataclasses import dataclass, replace

import polars as pl

from tailgate_analysis.change.model import Comparison, SpanChange
from tailgate_analysis.selection.loading import thinning
from tailgate_analysis.selection.scope import all_of
from tailgate_analysis.selection.source import Source
from tailgate_sql.text import literals

_REQUESTS = 3000
_MOST_STEPS = 3
_MOST_SPANS = 3
_SMALLEST_SHARE = 0.1


@dataclass(frozen=True)
class Requests:
    source: Source
    condition: str
    count: int


def with_moved_spans(comparison: Comparison, baseline: Requests, candidate: Requests) -> Comparison:
    if comparison.verdict not in ("regression", "improvement") or not comparison.change_ms:
        return comparison
    whole = comparison.change_ms
    larger = [step for step in comparison.steps if step.change_ms / whole >= _SMALLEST_SHARE]
    names = [step.step for step in sorted(larger, key=lambda s: -abs(s.change_ms))[:_MOST_STEPS]]
    before, after = (_means(side, names) for side in (baseline, candidate))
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


def _means(requests: Requests, steps: list[str]) -> pl.DataFrame:
    return requests.source.frame(f"""
        WITH chosen AS MATERIALIZED (
            SELECT _batch, _trace_hi, _trace_lo, _span_id FROM _request_rows
            WHERE {all_of(thinning(requests.count, _REQUESTS), requests.condition)}
        )
        SELECT step, name, service,
            sum(duration_ns - uncharged_ns) / 1e6 / (SELECT count(*) FROM chosen) AS ms,
            count(*) / (SELECT count(*) FROM chosen) AS calls
        FROM _spans SEMI JOIN chosen
            ON batch = _batch AND trace_lo = _trace_lo AND trace_hi = _trace_hi
            AND request_id = _span_id
        WHERE step IN ({literals(steps)}) GROUP BY ALL
    """)

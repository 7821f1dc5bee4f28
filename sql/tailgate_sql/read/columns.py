"""The columns that can be read of a request: those of the view `requests`, and these."""

from collections.abc import Sequence
from dataclasses import dataclass

from tailgate_budgets.model import CACHE_HITS, SCORE_METRIC
from tailgate_sql.text import exact_literal, json_pointer, literals


@dataclass(frozen=True)
class Column:
    """One that depends on a name or a value. Make it with the functions below."""

    sql: str


# These find a request's spans.
KEYS = ("batch", "trace_hi", "trace", "span")

METRIC_SQL = {
    "duration": "duration_ms",
    "ttft": "ttft_ms",
    "time_per_token": "time_per_token_ms",
    "tokens_per_second": "1000 / nullif(time_per_token_ms, 0)",
}
DIMENSIONS = (
    *("service", "release", "environment", "region", "model", "status", "rejected", "cold_start"),
    *("cache_hit", "escalated", "phase_source", "session_id", "model_calls", "tool_calls"),
)
_MEASURES = {
    "escalation_rate": "escalated",
    "longest_gap": "longest_gap_ms",
    CACHE_HITS: "cache_hit",
}
_DERIVED = METRIC_SQL | {
    "batch": "_batch",
    "trace_hi": "_trace_hi",
    "trace": "_trace_lo",
    "span": "_span_id",
    # Some senders reuse span ids from one trace to the next, so the trace's id counts too.
    "random": "hash(_trace_hi, _trace_lo, _span_id)",
    "started_us": "epoch_us(started_at)",
    "uncached_tokens": "(input_tokens - coalesce(cached_tokens, 0))",
    "outcome": """(
        CASE status WHEN 'ok' THEN 4 * rejected::INT WHEN 'error' THEN 1 WHEN 'cancelled' THEN 2
        ELSE 3 END
    )::TINYINT""",
    "succeeded": "(status = 'ok' AND NOT rejected)",
    "prefill_is_estimate": "coalesce(phase_source = 'client', false)",
    "load_sweep": "split_part(load_run, '@', 1)",
    # Lists with an entry for each step, in the order in which the steps began.
    "step_ids": "_step_ids",
    "step_critical": "_step_critical_ns",
    "step_overlap": "_step_overlap_ns",  # NULL for 0
    "step_calls": "_step_calls",
    "step_before_token": "_step_before_token_ns",  # NULL for the whole critical time
}


def request_sql(column: str | Column) -> str:
    return column.sql if isinstance(column, Column) else _DERIVED.get(column, column)


def as_text(column: str) -> Column:
    return Column(f"{request_sql(column)}::VARCHAR")


def attribute(key: str) -> Column:
    return Column(f"(attributes ->> {json_pointer(key)})")


def measure(metric: str) -> Column:
    """A request's value of a budget's metric, as a number; NULL if it has none."""
    if metric.startswith(SCORE_METRIC):
        return Column(f"(scores ->> {json_pointer(metric.removeprefix(SCORE_METRIC))})::DOUBLE")
    return Column(f"{_MEASURES.get(metric) or request_sql(metric)}::DOUBLE")


def step_measure(step_id: int, metric: str) -> Column:
    at = f"list_position(_step_ids, {step_id})"
    wall_ns = f"_step_critical_ns[{at}] + coalesce(_step_overlap_ns[{at}], 0)"
    if metric == "per_call":
        return Column(f"[ns / 1e6 FOR ns IN coalesce(_step_call_ns[{at}], [{wall_ns}])]")
    return Column(f"_step_calls[{at}]::DOUBLE" if metric == "calls" else f"({wall_ns}) / 1e6")


def net_duration(per_token_ms: float) -> Column:
    return Column(f"greatest(duration_ms - {per_token_ms!r} * coalesce(output_tokens, 0), 0)")


def dimension(key: str) -> Column:
    """As text: the column of that name, else the request's attribute, else its resource's."""
    if key in DIMENSIONS:
        return as_text(key)
    of_sender = f"""
        SELECT resource ->> {json_pointer(key)} FROM _resources WHERE resource_id = _resource_id
    """
    return Column(f"coalesce({attribute(key).sql}, ({of_sender}))")


def distance(column: str, value: float) -> Column:
    return Column(f"abs({request_sql(column)} - {exact_literal(value)})")


def release_index(releases: Sequence[str]) -> Column:
    """The request's release as a place in `releases`, or -1."""
    place = f"list_position([{literals(releases)}]::VARCHAR[], release)"
    return Column(f"CASE WHEN release IS NULL THEN -1 ELSE coalesce({place}, 0) - 1 END")

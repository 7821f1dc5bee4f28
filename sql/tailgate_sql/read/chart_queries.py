"""Pieces of the queries that charts offer: over the public views, and written to be read."""

from collections.abc import Sequence

from tailgate_analysis.selection.traffic import Traffic

METRIC_SQL = {
    "duration": "duration_ms",
    "ttft": "ttft_ms",
    "time_per_token": "time_per_token_ms",
    "tokens_per_second": "1000 / nullif(time_per_token_ms, 0)",
}


def offered(traffic: Traffic, action: str, query: str, weighs: bool = False) -> str:
    """`query` reads the action's requests from `chosen`, and `weighs` them or not."""
    differs = not weighs and traffic.sample(action).weights is not None
    caveat = "-- The chart also weighs each request by `weight`.\n" if differs else ""
    return f"{caveat}WITH chosen AS (FROM requests WHERE {traffic.condition(action)})\n{query}"


def percentile_columns(value: str, percents: Sequence[float]) -> str:
    names = {percent: f"p{percent:g}_ms".replace(".", "_") for percent in percents}
    return ",\n    ".join(
        f"quantile_disc({value}, {percent / 100:.10g}) AS {name}" for percent, name in names.items()
    )


def bin_start(value: str, starts: Sequence[float]) -> str:
    """The last of `starts` that the value reaches, or else the first."""
    listed = [f"{start:.12g}" for start in starts]
    reached = f"list_filter([{', '.join(listed)}], lambda edge: edge <= {value})"
    return f"coalesce(list_max({reached}), {listed[0]})"


def time_bucket(seconds: float) -> str:
    return f"to_timestamp(epoch_ms(started_at) // {seconds * 1000:.0f} * {seconds:.0f})"


def in_range(value: str, low: float | None, high: float | None) -> str:
    """From `low` up to but without `high`; None leaves that side open."""
    ends = [
        f"{value} {sign} {end:.12g}" for sign, end in ((">=", low), ("<", high)) if end is not None
    ]
    return " AND ".join(ends) or f"{value} IS NOT NULL"

"""Budgets declared in code, as they arrive in a span's `tailgate.budget` attribute."""

import math

from tailgate.internal import percentile_of
from tailgate_budgets.model import DEFAULT_PERCENTILE, MAX, TOKEN_METRICS, Budget

_MAX_ITEMS = 100


def declared_lines(
    action: str, step: str | None, text: str, default_percentile: float = DEFAULT_PERCENTILE
) -> list[Budget]:
    """Read `p95=1200 ttft:p95=400` or `budget=20`, skipping whatever cannot be read."""
    metrics = ("duration", *TOKEN_METRICS) if step is None else ("duration",)
    lines: dict[tuple[str, float], Budget] = {}
    for item in str(text).split(maxsplit=_MAX_ITEMS)[:_MAX_ITEMS]:
        key, _, value = item.partition("=")
        prefix, _, rank = key.rpartition(":")
        metric = prefix or "duration"
        percentile = default_percentile if rank == "budget" else percentile_of(rank)
        target = _positive(value)
        if metric in metrics and percentile and 1 <= percentile <= MAX and target:
            line = Budget(action, step, metric, float(percentile), target, "ms", "code")
            # A percentile that is spelled out outranks a bare value that falls on it.
            if rank != "budget" or (metric, percentile) not in lines:
                lines[metric, percentile] = line
    return list(lines.values())


def _positive(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 < number < math.inf else None

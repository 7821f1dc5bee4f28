"""Budgets declared in code, turned into the text that travels with each span."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import TypedDict

from tailgate._settings.log import warn_once
from tailgate.durations import parse_ms

Duration = str | timedelta
Targets = Duration | Mapping[str, Duration]

_PERCENTILE = re.compile(r"p(0*[1-9]\d?(\.\d+)?)")
_METRICS = ("ttft", "time_per_token")
DEFAULT_PERCENTILE = "p95"


class Budgets(TypedDict, total=False):
    budget: Targets | None
    p50: Duration | None
    p90: Duration | None
    p95: Duration | None
    p99: Duration | None
    max: Duration | None
    ttft: Targets | None
    time_per_token: Targets | None


def declare(name: str, budgets: Mapping[str, object], is_action: bool) -> tuple[str, float]:
    """Return the budget attribute's text, and the nanoseconds that one call may take."""
    bare = DEFAULT_PERCENTILE if is_action else "budget"
    own: dict[str, float] = {}
    for key, value in budgets.items():
        if key not in _METRICS:
            own.update(_targets(name, key, value, bare if key == "budget" else key))
    first = next((key for key in own if key.startswith("p")), DEFAULT_PERCENTILE)
    parts = dict(own)
    for metric in _METRICS:
        for key, ms in _targets(name, metric, budgets.get(metric), first):
            parts[f"{metric}:{key}"] = ms
    text = " ".join(f"{key}={f'{ms:f}'.rstrip('0').rstrip('.')}" for key, ms in parts.items())
    return text, tightest_ns(own)


def tightest_ns(own: Mapping[str, float]) -> float:
    # Half of all requests are meant to pass the median, so it is no deadline if there is another.
    ceilings = [ms for key, ms in own.items() if key != "p50"] or list(own.values())
    return min(ceilings, default=math.inf) * 1e6


def _targets(name: str, keyword: str, value: object, bare: str) -> Iterator[tuple[str, float]]:
    if value is None:
        return
    for typed, duration in value.items() if isinstance(value, Mapping) else [(bare, value)]:
        key = str(typed).strip().lower().replace("_", ".")
        try:
            if key not in ("budget", "max") and not _PERCENTILE.fullmatch(key):
                raise ValueError(f"{typed!r} is not a budget; use a percentile like p95, or max")
            yield key, positive_ms(duration)
        except ValueError as error:
            warn_once(f"ignoring {keyword}= on {name!r}: {error}")


def positive_ms(duration: object) -> float:
    ms = duration.total_seconds() * 1e3 if isinstance(duration, timedelta) else parse_ms(duration)
    if ms <= 0:
        raise ValueError("a budget must be above zero")
    return ms

"""Axes that read the same on every chart."""

import math
from datetime import datetime
from typing import Any

DURATION = "datum.value >= 1000 ? datum.value / 1000 + ' s' : datum.value + ' ms'"
CLOCK = (
    "utcFormat(datum.value, utcseconds(datum.value) || utcmilliseconds(datum.value) ? '%H:%M:%S' "
    ": utchours(datum.value) || utcminutes(datum.value) ? '%H:%M' : '%b %d')"
)
NUMBER = "format(datum.value, ',~r')"

Spec = dict[str, Any]


def time_axis(field: str, since: datetime, until: datetime) -> Spec:
    return {
        "field": field,
        "type": "temporal",
        "title": "Time (UTC)",
        "scale": {"type": "utc", "domain": [_vega_time(since), _vega_time(until)]},
        "axis": {"labelExpr": CLOCK, "tickCount": 10, "grid": False},
    }


def value_axis(field: str, title: str | None = None, labels: str = DURATION, **axis: Any) -> Spec:
    looks = {"labelExpr": labels, "tickCount": 5} | axis
    return {"field": field, "type": "quantitative", "title": title, "axis": looks}


def ranged(axis: Spec, low: float, high: float, logarithmic: bool) -> Spec:
    """The axis from exactly `low` to `high`, with round ticks even when logarithmic."""
    scale = {"domain": [low, high], "nice": False, "zero": False}
    if not logarithmic:
        return axis | {"scale": scale}
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    leads = (1, 2, 5) if len(powers) <= 4 else (1,)
    ticks = (float(f"{lead}e{power}") for power in powers for lead in leads)
    looks = axis["axis"] | {"values": [t for t in ticks if low <= t <= high], "tickCount": 20}
    return axis | {"scale": scale | {"type": "log"}, "axis": looks}


def epoch_ms(moment: datetime) -> float:
    return moment.timestamp() * 1000


def _vega_time(moment: datetime) -> Spec:
    fields = ("year", "month", "date", "hours", "minutes", "seconds")
    return {"utc": True, **dict(zip(fields, moment.utctimetuple(), strict=False))}

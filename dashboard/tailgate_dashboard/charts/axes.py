"""Axes and legends that read the same on every chart."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import altair as alt

DURATION = "datum.value >= 1000 ? datum.value / 1000 + ' s' : datum.value + ' ms'"
NUMBER = "format(datum.value, ',~r')"
PERCENT = "format(datum.value, '~%')"
CLOCK = (
    "utcFormat(datum.value, utcseconds(datum.value) || utcmilliseconds(datum.value) ? '%H:%M:%S' "
    ": utchours(datum.value) || utcminutes(datum.value) ? '%H:%M' : '%b %d')"
)


def x_axis(
    title: str | None, labels: str = DURATION, scale: alt.Scale | None = None, **axis: Any
) -> alt.X:
    return alt.X("x:Q", axis=_axis(title, labels, scale, axis), scale=scale or alt.Undefined)


def y_axis(
    title: str | None = None, labels: str = DURATION, scale: alt.Scale | None = None, **axis: Any
) -> alt.Y:
    return alt.Y("y:Q", axis=_axis(title, labels, scale, axis), scale=scale or alt.Undefined)


def exactly(low: float, high: float, logarithmic: bool = False) -> alt.Scale:
    if logarithmic:
        return alt.Scale(type="log", domain=[low, high], nice=False)
    return alt.Scale(domain=[low, high], nice=False, zero=False)


def by_series(channel: Callable[..., Any], values: Mapping[str, str]) -> Any:
    """A channel with a legend, which gives each row the colour or shape of its `series`."""
    scale = alt.Scale(domain=list(values), range=list(values.values()))
    return channel("series:N", scale=scale, title=None, legend=alt.Legend(labelLimit=320))


def _axis(
    title: str | None, labels: str, scale: alt.Scale | None, more: Mapping[str, Any]
) -> alt.Axis:
    if scale is None or scale["type"] != "log":
        return alt.Axis(title=title, labelExpr=labels, tickCount=5, **more)
    # Vega would put nine ticks in each decade.
    low, high = scale["domain"]
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    leads = (1, 2, 5) if len(powers) <= 4 else (1,)
    ticks = [float(f"{lead}e{power}") for power in powers for lead in leads]
    title = f"{title}; logarithmic" if title else "Logarithmic"
    return alt.Axis(title=title, labelExpr=labels, values=ticks, tickCount=20, **more)

"""Altair charts. Importing this is slow, so the first screen does not."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import altair as alt
import polars as pl

from tailgate_analysis.series import Series
from tailgate_analysis.wording import show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing.axes import CLOCK, DURATION

BRUSH = "window"

_LINES = ("#8fa6c4", "#3f74e0", "#a06fd6", "#1fa393", "#e084bb", "#a9805b")
_GREY = "#858d9b"
_RED = "#dc4c4c"
_MOST_RELEASES = 12


def percentiles_over_time(
    series: Series, ceilings: Mapping[float, float], releases: list[tuple[str, datetime]]
) -> Any:
    """Lines break where there was no traffic. Dragging selects `BRUSH`."""
    ranks = [percentile_key(rank) for rank in series.values]
    domain = [series.starts[0], series.starts[-1] + series.width]
    x = alt.X(
        "at:T",
        title="Time (UTC)",
        scale=alt.Scale(type="utc", domain=[_vega_time(end) for end in domain]),
        axis=alt.Axis(labelExpr=CLOCK, tickCount=10),
    )
    y = alt.Y("ms:Q", title=None, axis=alt.Axis(labelExpr=DURATION, tickCount=5))
    colour = alt.Color(
        "percentile:N",
        scale=alt.Scale(domain=ranks, range=list(_LINES)),
        legend=alt.Legend(title=None, orient="top"),
    )
    lines = _chart(_points(series)).encode(x, y, colour)
    budgets = _chart(
        [
            {"ms": ms, "words": f"{percentile_key(rank)} budget {show_value(ms)}"}
            for rank, ms in ceilings.items()
        ]
    ).encode(y)
    markers = _chart(
        [{"at": _epoch_ms(at), "release": name} for name, at in releases[-_MOST_RELEASES:]]
    ).encode(x, tooltip="release:N")
    layers = [
        lines.mark_line(strokeWidth=1.6, invalid="break-paths-show-domains"),
        lines.mark_circle(size=22, opacity=1)
        .encode(tooltip=["from:N", "percentile:N", "value:N", "requests:Q"])
        .add_params(alt.selection_interval(BRUSH, encodings=["x"])),
    ]
    if ceilings:
        layers += [
            budgets.mark_rule(color=_RED, strokeDash=[6, 4], strokeWidth=1.5),
            budgets.mark_text(color=_RED, align="left", x="width", dx=6).encode(text="words:N"),
        ]
    if releases:
        layers += [
            markers.mark_rule(color=_GREY, strokeWidth=1.5),
            markers.mark_text(color=_GREY, y=0, dy=-8, limit=120).encode(text="release:N"),
        ]
    return alt.layer(*layers).properties(height=400)


def _points(series: Series) -> list[dict[str, Any]]:
    return [
        {
            "at": _epoch_ms(middle),
            "from": f"{start:%Y-%m-%d %H:%M:%S} UTC",
            "percentile": percentile_key(rank),
            "ms": ms,
            "value": show_value(ms),
            "requests": count,
        }
        for rank, values in series.values.items()
        for start, middle, ms, count in zip(
            series.starts, series.middles, values, series.requests, strict=True
        )
    ]


def _chart(rows: list[dict[str, Any]]) -> Any:
    return alt.Chart(pl.DataFrame(rows, infer_schema_length=None))


def _vega_time(moment: datetime) -> alt.DateTime:
    fields = ("year", "month", "date", "hours", "minutes", "seconds")
    parts: dict[str, Any] = dict(zip(fields, moment.utctimetuple(), strict=False))
    return alt.DateTime(utc=True, **parts)


def _epoch_ms(moment: datetime) -> float:
    return moment.timestamp() * 1000

"""A chart of whatever a query returned."""

from typing import Any

import altair as alt
import polars as pl

from tailgate_dashboard.charts.axes import CLOCK
from tailgate_dashboard.charts.plot import MARK, Plot, Spec

_MOST_BARS = 60


def query_chart(result: pl.DataFrame) -> Spec | None:
    """The first number against the first column, split by a second column of text."""
    first, *rest = result.columns
    number = next((name for name in rest if result[name].dtype.is_numeric()), None)
    kind = result[first].dtype
    if number is None or kind.is_nested() or kind in (pl.Binary, pl.Duration):
        return None
    # The columns are renamed, because Vega-Lite reads dots and brackets in a field's name.
    is_time = isinstance(kind, pl.Datetime | pl.Date)
    key = pl.nth(0).cast(pl.Float64 if kind.is_numeric() else pl.String)
    columns = {
        "x": pl.nth(0).dt.epoch("ms") if is_time else key,
        "y": pl.nth(result.columns.index(number)).cast(pl.Float64),
    }
    channels: dict[str, Any] = {"tooltip": [alt.Tooltip("value:Q")]}
    channels["description"] = alt.Description("value:Q")  # the default would quote the titles
    is_split = rest[0] != number and result[rest[0]].dtype == pl.String
    if is_split:
        columns["series"] = pl.nth(1)
        legend = alt.Legend(title=rest[0], orient="right", titleOrient="top", columns=1)
        channels["color"] = alt.Color("series:N", legend=legend)
        channels["tooltip"].append(alt.Tooltip("series:N"))
    rows = result.select(**columns).with_columns(value="y")

    if is_time or kind.is_numeric():
        x = alt.X("x:Q", axis=alt.Axis(title=first))
        if is_time:
            axis = alt.Axis(title=f"{first} (UTC)", labelExpr=CLOCK)
            x = alt.X("x:T", scale=alt.Scale(type="utc"), axis=axis)
        plot = Plot(x, alt.Y("y:Q", axis=alt.Axis(title=number)))
        plot.add(rows.to_dicts(), MARK.mark_line(point=True, aria=True), **channels)
        return plot.finish(f"{number} by {first}", 380)

    if is_split:  # side by side, because percentiles do not add up
        channels["yOffset"] = alt.YOffset("series:N")
    title = f"{first} (first {_MOST_BARS} rows)" if len(rows) > _MOST_BARS else first
    x = alt.X("y:Q", stack=None, axis=alt.Axis(title=number, grid=True))
    plot = Plot(x, alt.Y("x:N", sort=None, axis=alt.Axis(title=title, labelLimit=280)))
    plot.add(rows.head(_MOST_BARS).to_dicts(), MARK.mark_bar(aria=True), **channels)
    return plot.finish(f"{number} by {first}", alt.Step(14 if is_split else 26))

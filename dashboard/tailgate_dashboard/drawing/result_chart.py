"""A chart of whatever a query returned."""

from typing import Any

import altair as alt
import polars as pl

from tailgate_dashboard.drawing.axes import CLOCK

_MOST_BARS = 60
_MOST_SERIES = 20


def result_chart(result: pl.DataFrame) -> Any:
    """The first number against the first column, split by a second column of text; or None."""
    first, *rest = result.columns
    number = next((name for name in rest if result[name].dtype.is_numeric()), None)
    if number is None:
        return None
    # The columns are renamed, because Vega-Lite reads dots and brackets in a field's name.
    kind = result[first].dtype
    is_time = isinstance(kind, pl.Datetime | pl.Date)
    if kind.is_nested() or kind in (pl.Binary, pl.Duration):
        return None
    key = pl.nth(0).cast(pl.Float64 if kind.is_numeric() else pl.String)
    columns = {
        "key": pl.nth(0).dt.epoch("ms") if is_time else key,
        "value": pl.nth(result.columns.index(number)).cast(pl.Float64).fill_nan(None),
    }
    channels: dict[str, Any] = {"tooltip": [alt.Tooltip("value:Q")]}
    if rest[0] != number and result[rest[0]].dtype == pl.String:
        columns["series"] = pl.nth(1)
        channels["color"] = alt.Color("series:N").legend(title=rest[0], symbolLimit=_MOST_SERIES)
        channels["tooltip"].append("series:N")
    data = result.select(**columns)
    if is_time or kind.is_numeric():
        x = alt.X("key:Q", title=first)
        if is_time:
            x = alt.X("key:T", title=f"{first} (UTC)").scale(type="utc").axis(labelExpr=CLOCK)
        line = alt.Chart(data).mark_line(point=True)
        return line.encode(x, alt.Y("value:Q", title=number), **channels)
    if "series" in columns:  # side by side, because percentiles do not add up
        channels["yOffset"] = "series:N"
    title = first if len(data) <= _MOST_BARS else f"{first} (first {_MOST_BARS} rows)"
    bars = alt.Chart(data.head(_MOST_BARS)).mark_bar().properties(height=alt.Step(26))
    y = alt.Y("key:N", title=title, sort=None).axis(labelLimit=280)
    return bars.encode(alt.X("value:Q", title=number, stack=None), y, **channels)

"""A chart of whatever a query returned. It is plain Vega-Lite, as Altair is slow to import."""

from typing import Any

import polars as pl

from tailgate_dashboard.drawing.axes import CLOCK

_MOST_BARS = 60
_MOST_SERIES = 20


def result_chart(result: pl.DataFrame) -> dict[str, Any] | None:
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
        "key": pl.nth(0).dt.epoch("ms") if is_time else key,
        "value": pl.nth(result.columns.index(number)).cast(pl.Float64).fill_nan(None),
    }
    value = {"field": "value", "type": "quantitative", "title": number}
    along: dict[str, Any] = {"field": "key", "type": "nominal", "title": first}
    encoding: dict[str, Any] = {"tooltip": [_tip(value)]}
    if rest[0] != number and result[rest[0]].dtype == pl.String:
        columns["series"] = pl.nth(1)
        series = {"field": "series", "type": "nominal", "title": rest[0]}
        encoding["color"] = series | {"legend": {"symbolLimit": _MOST_SERIES}}
        encoding["tooltip"].append(_tip(series))
    data = result.select(**columns)
    if is_time or kind.is_numeric():
        along["type"] = "quantitative"
        if is_time:
            along |= {"type": "temporal", "title": f"{first} (UTC)", "scale": {"type": "utc"}}
            along["axis"] = {"labelExpr": CLOCK}
        looks = {"mark": {"type": "line", "point": True}, "height": 380}
        encoding |= {"x": along, "y": value}
    else:
        if "series" in columns:  # side by side, because percentiles do not add up
            encoding["yOffset"] = {"field": "series"}
        if len(data) > _MOST_BARS:
            data, along["title"] = data.head(_MOST_BARS), f"{first} (first {_MOST_BARS} rows)"
        looks = {"mark": "bar", "height": {"step": 14 if "series" in columns else 26}}
        along |= {"sort": None, "axis": {"labelLimit": 280}}
        encoding |= {"x": value | {"stack": None}, "y": along}
    return looks | {"data": {"values": data.to_dicts()}, "encoding": encoding}


def _tip(channel: dict[str, str]) -> dict[str, str]:
    """Without the title, which Vega-Lite would write into an expression."""
    return {"field": channel["field"], "type": channel["type"]}

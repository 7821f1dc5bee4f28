"""What every chart is built with.

A row's position is its `x` and `y`. Its `tip` is its tooltip, and a click follows its `href`.
Users' text goes into rows and axis titles only, never into a field's name or an expression.
"""

from collections.abc import Sequence
from typing import Any, cast

import altair as alt
import orjson
from altair.utils.schemapi import disable_debug_mode

from tailgate_dashboard.charts.theme import BUDGET_LINE, THEME

# Checking each object against the schema takes longer than the rest of a page, so the tests do it.
# Pass channel objects, with their options as arguments: bare strings and setters such as `.scale()`
# are slow, and the setters are unsafe across threads.
disable_debug_mode()


Row = dict[str, Any]
Spec = dict[str, Any]  # a finished chart, which is cheap to cache and to send

MARK = alt.Chart()  # takes its data and position from its layer
WITH_TIP: alt.Chart = MARK.encode(
    tooltip=alt.Tooltip("tip:N"), description=alt.Description("tip:N")
)
LABEL = alt.Text("label:N")

_FAR_ENDS = {"x2": alt.X2("x2"), "y2": alt.Y2("y2")}
_LABEL_PLACES: dict[str, Row] = {"x": {"y": 0, "dy": -8}, "y": {"x": 4, "align": "left", "dy": -8}}


class Plot:
    """Layers on one pair of axes. `alt.layer` would spend most of a chart's time copying them."""

    def __init__(self, x: alt.X, y: alt.Y) -> None:
        self._axes = {"x": x, "y": y}
        self._layers: list[alt.LayerSpec] = []

    def add(self, rows: Sequence[Row], *marks: alt.Chart, **channels: Any) -> None:
        """Marks that share their rows. They are placed by whichever of x, y, x2, y2 those have."""
        if not rows:
            return
        channels |= {name: c for name, c in (self._axes | _FAR_ENDS).items() if name in rows[0]}
        # Altair would walk through every value of a list, but passes text on as it is.
        text = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        data = alt.InlineData(text, alt.JsonDataFormat(type="json"))
        self._layers.append(
            alt.LayerSpec(marks, data=data, encoding=alt.SharedEncoding(**channels))
        )

    def add_rules(self, rows: Sequence[Row], line: Row = BUDGET_LINE, **label: Any) -> None:
        """A line across the chart at each row's x or y, with the row's label."""
        if not rows:
            return
        mark = WITH_TIP if "tip" in rows[0] else MARK
        style = _LABEL_PLACES["x" if "x" in rows[0] else "y"] | label
        text = mark.mark_text(color=line["color"], **style).encode(text=LABEL)
        self.add(rows, mark.mark_rule(aria="tip" in rows[0], **line), text)

    def finish(self, description: str, height: int | alt.Step) -> Spec:
        chart = alt.TopLevelLayerSpec(
            self._layers, description=description, height=height, config=THEME
        )
        # The context tells each mark that it is part of a chart, and has its layer's data.
        return chart.to_dict(validate=False, context={"top_level": False, "data": None})


def dots(size: int = 50, cursor: str = "pointer", **style: Any) -> alt.Chart:
    """Points to click. The unseen outline makes them easier to hit."""
    style |= {"size": size, "cursor": cursor, "stroke": "transparent", "strokeWidth": 10}
    return cast(alt.Chart, WITH_TIP.mark_point(filled=True, opacity=1, aria=True, **style))

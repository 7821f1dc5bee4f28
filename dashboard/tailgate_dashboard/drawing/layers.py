"""The parts of a Vega-Lite chart, as plain data: building them through Altair is far slower.

A row's `href` is followed on a click, and its `tip` is its tooltip.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tailgate_dashboard.drawing.axes import Spec

BRUSH = "window"

BLUE = "#4c82e0"
GREY = "#858d9b"
ORANGE = "#e0862b"
RED = "#dc4c4c"

Row = Mapping[str, Any]


def layer(rows: Sequence[Row], mark: str, looks: Spec, **encoding: Any) -> Spec:
    if mark != "line" and any("tip" in row for row in rows):
        encoding["tooltip"] = {"field": "tip"}
    if mark != "line" and any(row.get("href") for row in rows):
        looks = looks | {"cursor": "pointer"}
    return {"data": {"values": rows}, "mark": {"type": mark} | looks, "encoding": encoding}


def labelled_rules(rows: Sequence[Row], line: Spec, label: Spec, **position: Spec) -> list[Spec]:
    """A line across the chart for each row, with its `words`."""
    if not rows:
        return []
    words = {"color": line["color"], "limit": 170} | label
    return [
        layer(rows, "rule", {"strokeWidth": 1.5} | line, **position),
        layer(rows, "text", words, text={"field": "words"}, **position),
    ]


def chart(layers: list[Spec], height: int, description: str, brushed: int | None = None) -> Spec:
    """Dragging across the layer `brushed` selects `BRUSH`."""
    spec: Spec = {"layer": layers, "height": height, "description": description}
    if brushed is not None:
        layers[brushed]["name"] = "brushed"
        select = {"type": "interval", "encodings": ["x"]}
        spec["params"] = [{"name": BRUSH, "select": select, "views": ["brushed"]}]
    return spec

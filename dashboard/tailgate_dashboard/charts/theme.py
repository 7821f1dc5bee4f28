"""The colours and type of every chart."""

import altair as alt

BLUE = "#4c82e0"
GREEN = "#1f9d63"
GREY = "#858d9b"
ORANGE = "#e0862b"
RED = "#dc4c4c"
TEAL = "#1fa393"
MORE_COLOURS = ["#a06fd6", "#e084bb", "#a9805b", "#ebb434", "#58c3e6", "#8dbb4c"]
INK = "currentColor"  # the page's text colour, so that one chart suits light and dark

DASHED = [6, 4]
DOTTED = [2, 3]
BUDGET_LINE = {"color": RED, "strokeDash": DASHED}

_TITLES = {"titleColor": INK, "titleFontSize": 13, "titleFontWeight": 400}
THEME = alt.Config(
    background="transparent",
    font='"Source Sans", "Source Sans 3", "Segoe UI", Helvetica, Arial, sans-serif',
    view={"stroke": None},
    mark={"color": BLUE, "aria": False},
    line={"strokeWidth": 1.8},
    rule={"color": GREY, "strokeWidth": 1.5},
    text={"color": GREY},
    range={"category": [BLUE, ORANGE, TEAL, *MORE_COLOURS, GREY]},
    axis={
        "domain": False,
        "ticks": False,
        "gridColor": GREY,
        "gridOpacity": 0.22,
        "labelColor": INK,
        "labelOpacity": 0.68,
        "labelFontSize": 11.5,
        "labelPadding": 10,
        "labelSeparation": 6,
        "titleOpacity": 0.68,
        "titlePadding": 14,
        **_TITLES,
    },
    axisX={"grid": False},
    legend={
        "orient": "top",
        "offset": 24,
        "symbolOpacity": 1,
        "symbolLimit": 20,
        "columns": alt.ExprRef("width < 380 ? 2 : 0"),
        "titleOrient": "left",
        "labelColor": INK,
        "labelFontSize": 13,
        **_TITLES,
    },
)

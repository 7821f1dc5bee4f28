"""How requests spread over a metric, and a time against a count."""

from collections.abc import Callable

import altair as alt

from tailgate_analysis.explain import Histogram, Relation
from tailgate_analysis.load import show_rate
from tailgate_analysis.text import counted, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.charts.axes import DURATION, NUMBER, exactly, x_axis, y_axis
from tailgate_dashboard.charts.plot import LABEL, MARK, WITH_TIP, Plot, Row, Spec, dots
from tailgate_dashboard.charts.theme import BUDGET_LINE, GREY

Href = Callable[[str], str | None]  # a link to the requests that meet a condition

_LINE_OF_TEXT = 13
_CROWDED = 0.93  # labels of values closer than this ratio would overlap
# The tail's bars are too low to hit, so the whole column above each takes the click.
_COLUMN = WITH_TIP.mark_rect(color="transparent", cursor="pointer", aria=True).encode(
    y=alt.value(0), y2=alt.value("height")
)


def histogram_chart(found: Histogram, title: str, href: Href, height: int = 330) -> Spec:
    edges, is_rate = found.bands.edges, found.bands.metric == "tokens_per_second"
    show: Callable[[float], str] = show_rate if is_rate else show_value
    ends = [*edges, *(value * by for value in found.ceilings.values() for by in (0.95, 1.05))]
    if found.bands.least < edges[0]:
        title += f"; the first bar reaches down to {show(found.bands.least)}"
    scale = exactly(min(ends), max(ends), found.bands.logarithmic)
    x = x_axis(title, NUMBER if is_rate else DURATION, scale)
    plot = Plot(x, y_axis("Requests", NUMBER, tickMinStep=1))
    rows = [
        {
            "x": edges[band],
            "x2": edges[band + 1],
            "y": count,
            "y2": 0,
            "tip": f"{counted(count, 'request')} of {show(found.bands.start(band))} to "
            f"{show(edges[band + 1])}",
            "href": href(found.bands.where(band)),
        }
        for band, count in enumerate(found.counts)
        if count
    ]
    plot.add(rows, MARK.mark_rect(xOffset=1, minBandSize=1), _COLUMN)

    marked: list[Row] = []
    for rank, value in found.percentiles.items():
        if not marked or min(value, marked[-1]["x"]) < _CROWDED * max(value, marked[-1]["x"]):
            marked.append({"x": max(value, edges[0]), "label": percentile_key(rank)})
    plot.add_rules(marked, {"color": GREY, "strokeWidth": 1})
    for line, (rank, value) in enumerate(sorted(found.ceilings.items(), key=lambda c: -c[1])):
        budget = [{"x": value, "label": f"{percentile_key(rank)} budget {show(value)}"}]
        top = -(line + 2) * _LINE_OF_TEXT  # above the percentiles' names
        align, dx = ("right", -5) if value > edges[len(edges) * 4 // 5] else ("left", 5)
        rule = BUDGET_LINE | {"y": top, "y2": "height"}
        plot.add_rules(budget, rule, y=top, dy=0, baseline="top", align=align, dx=dx)
    return plot.finish(f"Requests by {title}", height)


def relation_chart(found: Relation, title: str, colour: str, href: Href) -> Spec:
    """Each bin's median as a point, and its p95 as the top of a band."""
    plot = Plot(x_axis(title, NUMBER, alt.Scale(zero=False), tickMinStep=1), y_axis())
    points = [
        {
            "x": each.middle,
            "y": each.median_ms,
            "p95": each.p95_ms,
            "tip": f"{' to '.join(dict.fromkeys(f'{n:,.0f}' for n in (each.least, each.most)))}: "
            f"p50 {show_value(each.median_ms)}, p95 {show_value(each.p95_ms)}, "
            f"{counted(each.in_all, 'request')}",
            "href": href(each.where),
        }
        for each in found.bins
    ]
    last = found.bins[-1]
    names = [{"x": last.middle, "y": last.median_ms, "label": "p50"}]
    if last.p95_ms - last.median_ms > 0.06 * max(each.p95_ms for each in found.bins):
        names.append({"x": last.middle, "y": last.p95_ms, "label": "p95"})
    band = MARK.mark_area(color=colour, opacity=0.2).encode(y2=alt.Y2("p95"))
    plot.add(names, MARK.mark_text(align="left", dx=8).encode(text=LABEL))
    plot.add(points, band, MARK.mark_line(color=colour), dots(60, color=colour))
    return plot.finish(f"Time against {title}", 280)

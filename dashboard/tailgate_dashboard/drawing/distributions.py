"""Charts of how requests spread over a metric, and of a time against a count."""

from collections.abc import Callable

from tailgate_analysis.explain import Histogram, Relation
from tailgate_analysis.text import counted, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing.axes import DURATION, NUMBER, Spec, ranged, value_axis
from tailgate_dashboard.drawing.layers import BLUE, GREY, RED, chart, labelled_rules, layer
from tailgate_dashboard.drawing.markup import Html, join, muted, tag

Href = Callable[[str], str | None]  # a link to the requests that meet a condition

_LINE_OF_TEXT = 13
_CROWDED = 0.93  # labels of values closer than this ratio would overlap


def show_rate(per_second: float) -> str:
    return f"{per_second:,.0f}/s" if per_second >= 100 else f"{per_second:.3g}/s"


def bars(found: Histogram, title: str, href: Href = lambda _: None, height: int = 330) -> Spec:
    edges, is_rate = found.bands.edges, found.bands.metric == "tokens_per_second"
    show: Callable[[float], str] = show_rate if is_rate else show_value
    ends = [edges[0], edges[-1], *(v * by for v in found.ceilings.values() for by in (0.95, 1.05))]
    title += " (logarithmic)" if found.bands.logarithmic else ""
    if found.bands.least < edges[0]:
        title += f"; the first bar reaches down to {show(found.bands.least)}"
    axis = value_axis("at", title, NUMBER if is_rate else DURATION, grid=False)
    x = ranged(axis, min(ends), max(ends), found.bands.logarithmic)
    rows = [
        {
            "at": edges[band],
            "up_to": edges[band + 1],
            "requests": count,
            "tip": f"{counted(count, 'request')} of {show(found.bands.start(band))} to "
            f"{show(edges[band + 1])}",
            "href": href(found.bands.where(band)),
        }
        for band, count in enumerate(found.counts)
        if count
    ]
    y = value_axis("requests", "Requests", NUMBER, tickMinStep=1)
    far = {"x2": {"field": "up_to"}, "y2": {"datum": 0}}
    layers = [
        layer(rows, "rect", {"color": BLUE, "xOffset": 1, "minBandSize": 1}, x=x, y=y, **far),
        # The tail's bars are too low to hit, so the whole column above each stands in.
        layer(rows, "rect", {"color": "transparent"}, x=x, x2=far["x2"]),
    ]
    marked: list[Spec] = []
    for rank, value in found.percentiles.items():
        if not marked or min(value, marked[-1]["at"]) < _CROWDED * max(value, marked[-1]["at"]):
            marked.append({"at": max(value, edges[0]), "words": percentile_key(rank)})
    layers += labelled_rules(marked, {"color": GREY, "strokeWidth": 1}, {"y": 0, "dy": -7}, x=x)
    for line, (rank, value) in enumerate(sorted(found.ceilings.items(), key=lambda c: -c[1])):
        budget = [{"at": value, "words": f"{percentile_key(rank)} budget {show(value)}"}]
        is_late = value > edges[len(edges) * 4 // 5]
        top = -2 * _LINE_OF_TEXT - line * _LINE_OF_TEXT  # above the percentiles' names
        label = {"y": top, "baseline": "top"} | (
            {"align": "right", "dx": -5} if is_late else {"align": "left", "dx": 5}
        )
        layers += labelled_rules(
            budget, {"color": RED, "strokeDash": [6, 4], "y": top, "y2": "height"}, label, x=x
        )
    return chart(layers, height, f"Requests by {title}")


def against(found: Relation, title: str, colour: str, href: Href = lambda _: None) -> Spec:
    """Each bin's median as a point, and its p95 as the top of a band."""
    x, y = value_axis("count", title, NUMBER, grid=False, tickMinStep=1), value_axis("ms")
    points: list[Spec] = [
        {
            "count": each.middle,
            "ms": each.median_ms,
            "p95": each.p95_ms,
            "tip": f"{' to '.join(dict.fromkeys(f'{n:,.0f}' for n in (each.least, each.most)))}: "
            f"p50 {show_value(each.median_ms)}, p95 {show_value(each.p95_ms)}, "
            f"{counted(each.requests, 'request')}",
            "href": href(each.where),
        }
        for each in found.bins
    ]
    bare = [{key: point[key] for key in ("count", "ms", "p95")} for point in points]
    dot = {"size": 60, "opacity": 1, "color": colour, "stroke": "transparent", "strokeWidth": 12}
    label = {"color": GREY, "align": "left", "dx": 8}
    last = bare[-1]
    names = [last | {"words": "p50"}]
    if last["p95"] - last["ms"] > 0.06 * max(point["p95"] for point in bare):
        names.append(last | {"ms": last["p95"], "words": "p95"})
    layers = [
        layer(bare, "area", {"color": colour, "opacity": 0.2}, x=x, y=y, y2={"field": "p95"}),
        layer(bare, "line", {"color": colour, "strokeWidth": 2}, x=x, y=y),
        layer(names, "text", label, x=x, y=y, text={"field": "words"}),
        layer(points, "circle", dot, x=x, y=y),
    ]
    return chart(layers, 280, f"Time against {title}")


def slope_sentence(found: Relation, unit: str, timed: str, per: int = 1) -> Html:
    """`unit` names one of what is counted, and the slope is given for `per` of them."""
    basis = muted(f" ({counted(found.requests, 'request')})")
    if found.slope is None:
        return join(f"Too few requests, or too alike, to tell how this affects {timed}.", basis)
    if not found.slope:
        return join(f"{timed[0].upper()}{timed[1:]} does not steadily follow this count.", basis)
    amount = tag("b", show_value(abs(found.slope) * per))
    more = f"Each further {unit}" if per == 1 else f"Every {per:,} {unit}s"
    verb, towards = ("add", " to ") if found.slope > 0 else ("take", " off ")
    return join(f"{more} {verb}{'s' * (per == 1)} about ", amount, towards, timed, ".", basis)

"""The tail and the extra calls against a hedge's delay."""

from collections.abc import Callable

from tailgate_analysis.hedging import Hedging, Point, curve_rows, effect, show_delay, show_share
from tailgate_analysis.text import counted, show_interval, show_value
from tailgate_dashboard.drawing.axes import Spec, value_axis
from tailgate_dashboard.drawing.layers import BLUE, GREY, ORANGE, RED, chart, labelled_rules, layer
from tailgate_dashboard.drawing.markup import Content, Html, link, muted, table, tag
from tailgate_dashboard.drawing.verdicts import verdict_chip

Href = Callable[[Point], str | None]

_GREEN = "#1fa393"


def tail_chart(found: Hedging, href: Href) -> Spec:
    rows = _rows(found, href)
    x, y = _delay_axis(rows), value_axis("ms")
    bounded = [row for row in rows if None not in (row["low"], row["high"])]
    layers = [
        layer(
            [{key: row[key] for key in ("delay", "low", "high")} for row in bounded],
            "area",
            {"color": BLUE, "opacity": 0.16},
            x=x,
            y=y | {"field": "low"},
            y2={"field": "high"},
        ),
        layer(rows, "line", {"color": BLUE, "strokeWidth": 2}, x=x, y=y),
    ]
    if found.budget_ms is not None:
        budget = [{"ms": found.budget_ms, "words": f"budget {show_value(found.budget_ms)}"}]
        beside = {"align": "left", "x": "width", "dx": 6}
        layers += labelled_rules(budget, {"color": RED, "strokeDash": [6, 4]}, beside, y=y)
    dot = {"color": BLUE, "size": 45, "filled": True, "opacity": 1}
    layers.append(
        layer(rows, "point", dot | {"stroke": "transparent", "strokeWidth": 12}, x=x, y=y)
    )
    real = found.measured
    # The measured point's label and its prediction's face away from each other.
    dy = 20 if real and real.predicted and real.measured_ms > real.predicted.predicted_ms else -18
    for point, words in ((found.recommended, "recommended"), (found.asked, "asked")):
        if point and (words == "recommended" or point != found.recommended):
            colour = _GREEN if words == "recommended" else GREY
            row = [{"delay": show_delay(point.delay_ms), "ms": point.predicted_ms}]
            layers += _marked(row, words, {"color": colour}, dy, x, y)
    if real and real.predicted:
        row = [{"delay": show_delay(real.delay_ms), "ms": real.measured_ms}]
        layers += _marked(row, "measured", {"color": ORANGE, "shape": "diamond"}, -dy, x, y)
    return chart(layers, 320, f"{found.label} against the delay")


def calls_chart(found: Hedging, href: Href) -> Spec:
    rows = _rows(found, href)
    x, y = _delay_axis(rows), value_axis("extra", labels="format(datum.value, '.0%')")
    layers = [
        layer(rows, "bar", {"color": GREY, "opacity": 0.6, "width": {"band": 0.6}}, x=x, y=y),
        layer(rows, "text", {"color": GREY, "dy": -8}, x=x, y=y, text={"field": "share"}),
    ]
    return chart(layers, 320, "Extra calls against the delay")


def curve_table(found: Hedging, href: Href) -> Html:
    headers, rows = curve_rows(found)

    def cells(point: Point, row: list[str]) -> list[Content]:
        marks = (
            tag("span.chip.ok", "recommended") if point == found.recommended else None,
            tag("span.chip", "asked") if point == found.asked else None,
            muted("as recorded") if point.delay_ms is None else None,
        )
        verdict = [verdict_chip(point.verdict)] if point.verdict else []
        return [[link(href(point), row[0]), " ", marks], tag("b", row[1]), *row[2:], *verdict]

    columns = dict.fromkeys(headers, "number") | {headers[0]: "plain"}
    if found.budget_ms is not None:
        columns[f"Budget of {show_value(found.budget_ms)}"] = "plain"
    return table(columns, map(cells, found.curve, rows))


def result_table(found: Hedging) -> Html | None:
    if (real := found.measured) is None or real.predicted is None:
        return None
    rows = [
        (
            name,
            tag("b", show_value(ms)),
            show_interval(each.low_ms, each.high_ms),
            show_share(each.extra_calls),
            counted(requests, "request"),
        )
        for name, each, ms, requests in (
            ("Without hedging", found.curve[-1], found.curve[-1].predicted_ms, found.requests),
            ("Predicted from those", real.predicted, real.predicted.predicted_ms, found.requests),
            ("Measured with hedging", real, real.measured_ms, real.requests),
        )
    ]
    numbers = (found.label, "95% interval", "Extra calls", "From")
    return table({"": "plain"} | dict.fromkeys(numbers, "number"), rows)


def _rows(found: Hedging, href: Href) -> list[Spec]:
    return [
        {
            "delay": show_delay(point.delay_ms),
            "ms": point.predicted_ms,
            "low": point.low_ms,
            "high": point.high_ms,
            "extra": point.extra_calls,
            "share": f"{point.extra_calls:.0%}",
            "tip": f"{show_delay(point.delay_ms)}: {effect(found, point)}",
            "href": href(point),
        }
        for point in found.curve
    ]


def _delay_axis(rows: list[Spec]) -> Spec:
    """Evenly spaced, since neither "at once" nor "never" has a place on a scale."""
    return {
        "field": "delay",
        "type": "ordinal",
        "title": "Delay before the second copy",
        "scale": {"domain": list(dict.fromkeys(row["delay"] for row in rows))},
        "axis": {"labelAngle": -45, "labelOverlap": False, "grid": False},
    }


def _marked(rows: list[Spec], words: str, looks: Spec, dy: int, x: Spec, y: Spec) -> list[Spec]:
    label = {"text": words, "color": looks["color"], "dy": dy, "fontWeight": 600}
    ring = looks | {"size": 190, "strokeWidth": 2.5, "opacity": 1, "filled": False}
    return [layer(rows, "point", ring, x=x, y=y), layer(rows, "text", label, x=x, y=y)]

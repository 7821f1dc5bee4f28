"""Variants as points: a percentile across, and quality, cost or errors up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import altair as alt

from tailgate_analysis.frontier import Figure, Frontier, Terms, Variant
from tailgate_analysis.text import show_value
from tailgate_dashboard.charts.axes import (
    DURATION,
    NUMBER,
    PERCENT,
    by_series,
    exactly,
    x_axis,
    y_axis,
)
from tailgate_dashboard.charts.plot import LABEL, MARK, WITH_TIP, Plot, Row, Spec
from tailgate_dashboard.charts.point_labels import LETTER_WIDTH, LINE_HEIGHT, Box, place_labels
from tailgate_dashboard.charts.theme import BLUE, BUDGET_LINE, GREEN, GREY, INK, ORANGE

# Each outcome's name, colour and shape.
OUTCOMES = {
    "recommended": ("Recommended", GREEN, "diamond"),
    "meets": ("Meets all", BLUE, "circle"),
    "unclear": ("Unclear", ORANGE, "triangle-up"),
    "fails": ("Falls short", GREY, "square"),
}

# Labels are laid out for the narrowest plot, and only move apart in a wider one.
_WIDTH, _HEIGHT = 470, 330
_AXES_AND_LEGEND_HEIGHT = 105
_LONGEST_LABEL = 30
_LOGARITHMIC_FROM = 12

_DX, _DY, _ALIGN = (alt.ExprRef(f"datum.{field}") for field in ("dx", "dy", "align"))
_NAME = WITH_TIP.mark_text(color=INK, fontSize=12, dx=_DX, dy=_DY, align=_ALIGN).encode(text=LABEL)
_LEADER = MARK.mark_rule(strokeWidth=0.6, x2Offset=_DX, y2Offset=_DY).transform_filter("datum.far")
_COLOUR = by_series(alt.Color, {name: colour for name, colour, _ in OUTCOMES.values()})
_POINT = WITH_TIP.mark_point(size=95, opacity=1, cursor="pointer", aria=True).encode(
    shape=by_series(alt.Shape, {name: shape for name, _, shape in OUTCOMES.values()}),
    fill=alt.Fill("series:N", scale=_COLOUR["scale"], title=None),
    fillOpacity=alt.when(alt.datum.solid).then(alt.value(1)).otherwise(alt.value(0.1)),
)


@dataclass(frozen=True)
class _Range:
    """An axis's extent, which placing the labels needs before Vega has seen the chart."""

    low: float
    high: float
    logarithmic: bool

    @classmethod
    def around(cls, figures: Sequence[Figure], lines: Sequence[float], margin: float) -> "_Range":
        ends = [end for f in figures for end in (f.value, f.low, f.high) if end is not None]
        low, high = min([*ends, *lines]), max([*ends, *lines])
        if low > 0 and high > _LOGARITHMIC_FROM * low:
            room = (high / low) ** margin
            return cls(low / room, high * room, True)
        room = margin * (high - low or abs(high) or 1)
        return cls(low - room, high + room, False)

    def share(self, value: float) -> float:
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def interval(self, figure: Figure) -> tuple[float, float]:
        """An unbounded side runs off the plot."""
        low, high = figure.low, figure.high
        return self.low if low is None else low, self.high if high is None else high


def frontier_chart(
    found: Frontier,
    measure: str,
    title: str,
    href: Callable[[Variant], str],
    tip: Callable[[Variant], str],
) -> Spec | None:
    """`measure` is quality, cost or errors."""
    points = [
        (variant, variant.latency, figure)
        for variant in found.variants
        if variant.latency and (figure := getattr(variant, measure))
    ]
    if not points:
        return None
    terms = found.terms
    limit = {"quality": terms.floor, "errors": terms.errors}.get(measure)
    budgets = [ms for ms in (terms.budget_ms, terms.limit_ms) if ms]
    across = _Range.around([point[1] for point in points], budgets, 0.16)
    up = _Range.around([point[2] for point in points], [limit.target] if limit else [], 0.14)
    numbers = PERCENT if measure == "errors" else NUMBER
    if all(figure.value >= 0 for _, _, figure in points):
        numbers = _unsigned(numbers)
    x = x_axis(terms.latency.label, _unsigned(DURATION), exactly(*astuple(across)), grid=True)
    plot = Plot(x, y_axis(title, numbers, exactly(*astuple(up))))

    rows, whiskers = [], []
    for variant, latency, figure in points:
        (left, right), (bottom, top) = across.interval(latency), up.interval(figure)
        row = {"x": latency.value, "y": figure.value, "label": _shortened(variant.label)}
        row |= {"series": OUTCOMES[variant.outcome][0], "solid": variant.on_frontier}
        rows.append(row | {"tip": tip(variant), "href": href(variant)})
        whiskers.append(rows[-1] | {"x": left, "x2": right, "y2": figure.value})
        whiskers.append(rows[-1] | {"x2": latency.value, "y": bottom, "y2": top})

    _add_budget(plot, terms, across)
    taken = []
    lines = whiskers + [{"x": ms, "x2": ms, "y": up.low, "y2": up.high} for ms in budgets]
    if limit:
        kind = "floor" if limit.is_floor else "assumed limit" if terms.errors_assumed else "limit"
        label = f"{kind} {show_value(limit.target, limit.unit)}"
        plot.add_rules([{"y": limit.target, "label": label}])
        level = (1 - up.share(limit.target)) * _HEIGHT
        taken.append(Box(0, level - LINE_HEIGHT - 2, LETTER_WIDTH * len(label), level))
        lines.append({"x": across.low, "x2": across.high, "y": limit.target, "y2": limit.target})

    labels = _placed(rows, across, up, taken, lines)
    plot.add(labels, _LEADER.encode(x2=alt.X2("x"), y2=alt.Y2("y")), _NAME)
    plot.add(whiskers, WITH_TIP.mark_rule(opacity=0.55), color=_COLOUR)
    plot.add(rows, _POINT, color=_COLOUR)
    return plot.finish(f"{title} against {terms.latency.label}", _HEIGHT + _AXES_AND_LEGEND_HEIGHT)


def _unsigned(labels: str) -> str:
    """The margin below zero gets no labels."""
    return f"datum.value < 0 ? '' : ({labels})"


def _add_budget(plot: Plot, terms: Terms, across: _Range) -> None:
    """Its label and the headroom's lead away from each other, above the plot."""
    if terms.budget_ms is None:
        return
    budget = [{"x": terms.budget_ms, "label": f"budget {show_value(terms.budget_ms)}"}]
    if across.share(terms.budget_ms) > 0.85:
        plot.add_rules(budget, dy=-21)
    else:
        plot.add_rules(budget, align="left")
    if terms.headroom:
        words = f"{terms.headroom * 100:g}% headroom {show_value(terms.limit_ms)}"
        line = BUDGET_LINE | {"color": GREY}
        plot.add_rules([{"x": terms.limit_ms, "label": words}], line, align="right", dx=-3)


def _shortened(label: str) -> str:
    """Names of models and runs differ at their ends."""
    return label if len(label) <= _LONGEST_LABEL else f"{label[:9]}…{label[10 - _LONGEST_LABEL :]}"


def _placed(
    rows: list[Row], across: _Range, up: _Range, taken: list[Box], lines: list[Row]
) -> list[Row]:
    """The rows whose labels fit, each with its label's offset in pixels."""

    def pixels(x: float, y: float) -> tuple[float, float]:
        return across.share(x) * _WIDTH, (1 - up.share(y)) * _HEIGHT

    points = [(*pixels(row["x"], row["y"]), row["label"]) for row in rows]
    boxes = [Box(*pixels(line["x"], line["y2"]), *pixels(line["x2"], line["y"])) for line in lines]
    spots = place_labels(points, Box(0, 0, _WIDTH, _HEIGHT), taken, boxes)
    return [
        row | {"dx": spot.x - x, "dy": spot.y - y, "align": spot.align, "far": spot.distance > 15}
        for row, (x, y, _), spot in zip(rows, points, spots, strict=True)
        if spot
    ]

"""Variants as points: a percentile across, and quality, cost or errors up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tailgate_analysis.frontier import Figure, Frontier, Terms, Variant
from tailgate_analysis.text import show_value
from tailgate_dashboard.drawing.axes import NUMBER, Spec, ranged, value_axis
from tailgate_dashboard.drawing.layers import BLUE, GREY, ORANGE, RED, chart, labelled_rules, layer
from tailgate_dashboard.drawing.point_labels import LETTER_WIDTH, LINE_HEIGHT, Box, place_labels

Upright = Literal["quality", "cost", "errors"]

# Labels are laid out for the narrowest plot, and only move apart in a wider one.
_WIDTH, _HEIGHT = 470, 330
_AXES_HEIGHT = 70
_LONGEST_LABEL = 30
_LOGARITHMIC_FROM = 12
_DASHED: Spec = {"strokeDash": [6, 4]}
_LOOKS = {
    "recommended": ("#1f9d63", "diamond"),
    "meets": (BLUE, "circle"),
    "unclear": (ORANGE, "triangle-up"),
    "fails": (GREY, "square"),
}


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    logarithmic: bool

    @classmethod
    def around(cls, figures: Sequence[Figure], lines: Sequence[float], margin: float) -> "_Scale":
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

    def value(self, share: float) -> float:
        if self.logarithmic:
            return float(self.low * (self.high / self.low) ** share)
        return self.low + share * (self.high - self.low)

    def ends(self, field: str, figure: Figure) -> dict[str, float]:
        """An unbounded side runs off the plot."""
        return {
            f"{field}1": self.low if figure.low is None else figure.low,
            f"{field}2": self.high if figure.high is None else figure.high,
        }

    def axis(self, axis: Spec, is_signed: bool) -> Spec:
        """The margin below zero gets no labels, unless values lie there."""
        if self.logarithmic:
            axis = axis | {"title": f"{axis['title']} (logarithmic)"}
        elif not is_signed:
            labels = f"datum.value < 0 ? '' : ({axis['axis']['labelExpr']})"
            axis = axis | {"axis": axis["axis"] | {"labelExpr": labels}}
        return ranged(axis, self.low, self.high, self.logarithmic)


def frontier_chart(
    found: Frontier,
    upright: Upright,
    title: str,
    href: Callable[[Variant], str],
    tip: Callable[[Variant], str],
) -> Spec | None:
    points = [
        (variant, variant.latency, figure)
        for variant in found.variants
        if variant.latency and (figure := getattr(variant, upright))
    ]
    if not points:
        return None
    terms = found.terms
    line = {"quality": terms.floor, "errors": terms.errors}.get(upright)
    limits = list(dict.fromkeys(ms for ms in (terms.budget_ms, terms.limit_ms) if ms))
    across = _Scale.around([point[1] for point in points], limits, 0.16)
    up = _Scale.around([point[2] for point in points], [line.target] if line else [], 0.14)
    numbers = "format(datum.value, '~%')" if upright == "errors" else NUMBER
    x = across.axis(value_axis("x", terms.latency.label), False)
    y = up.axis(value_axis("y", title, numbers), any(point[2].value < 0 for point in points))

    rows = [
        {"x": latency.value, "y": figure.value, **across.ends("x", latency), **up.ends("y", figure)}
        | {"label": _shortened(variant.label), "outcome": variant.outcome}
        | {"solid": variant.on_frontier, "tip": tip(variant), "href": href(variant)}
        for variant, latency, figure in points
    ]
    layers, taken = _budget_rules(terms, across, x), []
    lines = [Box(at - 1, 0, at + 1, _HEIGHT) for at in (across.share(ms) * _WIDTH for ms in limits)]
    if line:
        kind = "floor" if line.is_floor else "assumed limit" if terms.errors_assumed else "limit"
        named = f"{kind} {show_value(line.target, line.unit)}"
        ruled, inside = [{"y": line.target, "words": named}], {"x": 4, "align": "left", "dy": -8}
        layers += labelled_rules(ruled, {"color": RED} | _DASHED, inside, y=y)
        level = (1 - up.share(line.target)) * _HEIGHT
        taken.append(Box(0, level - LINE_HEIGHT - 2, LETTER_WIDTH * len(named), level))
        lines.append(Box(0, level - 1, _WIDTH, level + 1))
    layers += [*_labels(rows, across, up, taken, lines, x=x, y=y), *_marks(rows, x, y)]
    return chart(layers, _HEIGHT + _AXES_HEIGHT, f"{title} against {terms.latency.label}")


def _budget_rules(terms: Terms, across: _Scale, x: Spec) -> list[Spec]:
    """Their words lead away from each other, above the plot."""
    if terms.budget_ms is None:
        return []
    budget = [{"x": terms.budget_ms, "words": f"budget {show_value(terms.budget_ms)}"}]
    words = f"{terms.headroom * 100:g}% headroom {show_value(terms.limit_ms)}"
    headroom = [{"x": terms.limit_ms, "words": words}] if terms.headroom else []
    before, after = ({"y": 0, "dy": -8, "align": side} for side in ("right", "left"))
    if across.share(terms.budget_ms) > 0.85:
        after |= {"align": "center", "dy": -21}
    return [
        *labelled_rules(budget, {"color": RED} | _DASHED, after, x=x),
        *labelled_rules(headroom, {"color": GREY} | _DASHED, before | {"dx": -3}, x=x),
    ]


def _marks(rows: list[dict[str, Any]], x: Spec, y: Spec) -> list[Spec]:
    colours, shapes = zip(*_LOOKS.values(), strict=True)
    colour, shape = (
        {"field": "outcome", "scale": {"domain": list(_LOOKS), "range": looks}, "legend": None}
        for looks in (colours, shapes)
    )
    whisker = {"strokeWidth": 1.5, "opacity": 0.55}
    point = {"size": 95, "opacity": 1, "strokeWidth": 1.8}
    solid = {"condition": {"test": "datum.solid", "value": 1}, "value": 0.1}
    looks = {"shape": shape, "fill": colour, "stroke": colour, "fillOpacity": solid}
    return [
        layer(rows, "rule", whisker, x=x | {"field": "x1"}, x2={"field": "x2"}, y=y, color=colour),
        layer(rows, "rule", whisker, x=x, y=y | {"field": "y1"}, y2={"field": "y2"}, color=colour),
        layer(rows, "point", point, x=x, y=y, **looks),
    ]


def legend_entries() -> list[tuple[str, str, str]]:
    """Each outcome's colour and sign."""
    signs = {"diamond": "◆", "circle": "●", "triangle-up": "▲", "square": "■"}
    return [(outcome, colour, signs[shape]) for outcome, (colour, shape) in _LOOKS.items()]


def _shortened(label: str) -> str:
    """Names of models and runs differ at their ends."""
    return label if len(label) <= _LONGEST_LABEL else f"{label[:9]}…{label[10 - _LONGEST_LABEL :]}"


def _labels(
    rows: list[dict[str, Any]],
    across: _Scale,
    up: _Scale,
    taken: list[Box],
    lines: list[Box],
    **position: Spec,
) -> list[Spec]:
    def pixels(x: float, y: float) -> tuple[float, float]:
        return across.share(x) * _WIDTH, (1 - up.share(y)) * _HEIGHT

    points = [(*pixels(row["x"], row["y"]), row["label"]) for row in rows]
    for row, (x, y, _) in zip(rows, points, strict=True):
        (left, bottom), (right, top) = pixels(row["x1"], row["y1"]), pixels(row["x2"], row["y2"])
        lines = [*lines, Box(left, y - 1, right, y + 1), Box(x - 1, top, x + 1, bottom)]
    spots = place_labels(points, Box(0, 0, _WIDTH, _HEIGHT), taken, lines)
    placed = [
        row
        | {"x": across.value(spot.x / _WIDTH), "y": up.value(1 - spot.y / _HEIGHT)}
        | {"x2": row["x"], "y2": row["y"], "align": spot.align, "far": spot.distance > 15}
        for row, spot in zip(rows, spots, strict=True)
        if spot
    ]
    leader = {"color": GREY, "strokeWidth": 0.6}
    ends = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    words = {"fontSize": 12, "baseline": "middle", "align": {"expr": "datum.align"}}
    return [
        layer([row for row in placed if row["far"]], "rule", leader, **position, **ends),
        layer(
            placed, "text", words | {"color": "currentColor"}, text={"field": "label"}, **position
        ),
    ]

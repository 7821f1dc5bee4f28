"""Percentiles before and after a change, and the effect of a hedge's delay."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import altair as alt

from tailgate_analysis.hedging import Hedging, effect, show_delay
from tailgate_analysis.hedging import Point as Delay
from tailgate_analysis.text import show_value
from tailgate_analysis.whatif import Point
from tailgate_budgets import Budget
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.charts.axes import PERCENT, by_series, y_axis
from tailgate_dashboard.charts.plot import MARK, WITH_TIP, Plot, Row, Spec, dots
from tailgate_dashboard.charts.theme import BLUE, GREY, ORANGE, TEAL

Href = Callable[[Delay], str | None]


def prediction_chart(points: Sequence[Point], budget: Budget) -> Spec:
    ranks = [percentile_key(point.percentile) for point in points]
    rows = [
        {"x": rank, "y": ms, "series": when, "tip": f"{when}: {rank} {show_value(ms)}"}
        for rank, point in zip(ranks, points, strict=True)
        for when, ms in (("Now", point.observed_ms), ("Predicted", point.predicted_ms))
    ]
    plot = Plot(alt.X("x:O", sort=ranks, axis=alt.Axis(title=None, labelAngle=0)), y_axis())
    colour = by_series(alt.Color, {"Now": GREY, "Predicted": BLUE})
    plot.add(rows, MARK.mark_line(), dots(cursor="default"), color=colour)
    if math.isfinite(budget.target):
        plot.add_rules([{"y": budget.target, "label": f"{budget.label} budget"}])
    return plot.finish("Percentiles now and after the change", 320)


def tail_chart(found: Hedging, href: Href) -> Spec:
    plot = Plot(_delay_axis(found), y_axis())
    rows = [_row(found, point, point.predicted_ms, href) for point in found.curve]
    intervals = [
        {"x": show_delay(point.delay_ms), "y": point.low_ms, "y2": point.high_ms}
        for point in found.curve
        if None not in (point.low_ms, point.high_ms)
    ]
    plot.add(intervals, MARK.mark_area(opacity=0.16))
    if found.budget_ms is not None:
        budget = {"y": found.budget_ms, "label": f"budget {show_value(found.budget_ms)}"}
        plot.add_rules([budget], x="width", dx=6, dy=0)
    plot.add(rows, MARK.mark_line(), dots())

    def circle(label: str, delay_ms: float | None, ms: float, dy: int, **style: Any) -> None:
        ring = MARK.mark_point(size=190, strokeWidth=2.5, opacity=1, **style)
        text = MARK.mark_text(text=label, color=style["color"], dy=dy, fontWeight=600)
        plot.add([{"x": show_delay(delay_ms), "y": ms}], ring, text)

    real, best, asked = found.measured, found.recommended, found.asked
    # The measured point's label and its prediction's face away from each other.
    dy = 20 if real and real.predicted and real.measured_ms > real.predicted.predicted_ms else -18
    if best:
        circle("recommended", best.delay_ms, best.predicted_ms, dy, color=TEAL)
    if asked and asked != best:
        circle("asked", asked.delay_ms, asked.predicted_ms, dy, color=GREY)
    if real and real.predicted:
        circle("measured", real.delay_ms, real.measured_ms, -dy, color=ORANGE, shape="diamond")
    return plot.finish(f"{found.label} against the delay", 320)


def extra_calls_chart(found: Hedging, href: Href) -> Spec:
    rows = [_row(found, point, point.extra_calls, href) for point in found.curve]
    width = alt.RelativeBandSize(0.6)
    bar = WITH_TIP.mark_bar(color=GREY, opacity=0.6, width=width, cursor="pointer", aria=True)
    share = WITH_TIP.mark_text(dy=-8).encode(text=alt.Text("y:Q", format=".0%"))
    plot = Plot(_delay_axis(found), y_axis(labels=PERCENT))
    plot.add(rows, bar, share)
    return plot.finish("Extra calls against the delay", 320)


def _row(found: Hedging, point: Delay, value: float, href: Href) -> Row:
    delay = show_delay(point.delay_ms)
    tip = f"{delay}: {effect(found, point)}"
    return {"x": delay, "y": value, "tip": tip, "href": href(point)}


def _delay_axis(found: Hedging) -> alt.X:
    """Evenly spaced, since neither "at once" nor "never" has a place on a scale."""
    delays = dict.fromkeys(show_delay(point.delay_ms) for point in found.curve)
    axis = alt.Axis(title="Delay before the second copy", labelAngle=-45, labelOverlap=False)
    return alt.X("x:O", scale=alt.Scale(domain=list(delays)), axis=axis)

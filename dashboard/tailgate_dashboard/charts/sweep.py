"""Latency and goodput against the rate of a load sweep."""

from collections.abc import Callable

import altair as alt

from tailgate_analysis.load import RunResult, Sweep, show_rate
from tailgate_analysis.selection import LoadRun
from tailgate_analysis.text import show_interval, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.charts.axes import NUMBER, by_series, exactly, x_axis, y_axis
from tailgate_dashboard.charts.plot import MARK, Plot, Row, Spec, dots
from tailgate_dashboard.charts.theme import BLUE, DOTTED, GREY, TEAL

Href = Callable[[LoadRun], str | None]

_HEIGHT = 360
_LOGARITHMIC_FROM = 12


def latency_chart(sweep: Sweep, href: Href) -> Spec:
    rank, ceiling = percentile_key(sweep.results[0].percentile), sweep.results[0].ceiling_ms
    measured = [(result, result.latency) for result in sweep.results if result.latency]
    points, ends = [], [ceiling] if ceiling else []
    for result, tail in measured:
        median, interval = result.p50_ms or 0, show_interval(tail.low, tail.high)
        points += [
            _point(result, "median", median, show_value(median), href),
            _point(result, rank, tail.value, f"{show_value(tail.value)} ({interval})", href),
        ]
        ends += [median, tail.high or tail.value]
    least, top = max(min(ends), 0.01), 1.15 * max(*ends, 0.02)
    is_wide = top > 1.15 * _LOGARITHMIC_FROM * least
    plot = _by_rate(sweep, y_axis(scale=exactly(0.8 * least if is_wide else 0, top, is_wide)))
    if ceiling:
        plot.add_rules([{"y": ceiling, "label": f"{rank} budget {show_value(ceiling)}"}])
    whiskers, unbounded = [], []
    for result, tail in measured:
        rate = result.run.rate
        whiskers.append({"x": rate, "y": tail.low or tail.value, "y2": tail.high or tail.value})
        if tail.high is None:
            unbounded.append({"x": rate, "y": tail.value, "y2": top})
    plot.add(whiskers, MARK.mark_rule(color=BLUE, strokeWidth=1))
    plot.add(unbounded, MARK.mark_rule(color=BLUE, strokeWidth=1, strokeDash=DOTTED, opacity=0.6))
    colour = by_series(alt.Color, {rank: BLUE, "median": TEAL})
    plot.add(points, MARK.mark_line(), dots(), color=colour)
    return plot.finish("Latency against rate", _HEIGHT)


def goodput_chart(sweep: Sweep, href: Href) -> Spec:
    colours = {"sent": GREY, "answered": TEAL, "goodput": BLUE}
    points = [
        _point(each, name, rate, show_rate(rate), href)
        for each in sweep.results
        for name, rate in zip(colours, (each.sent_rate, each.throughput, each.goodput), strict=True)
        if rate is not None
    ]
    plot = _by_rate(sweep, y_axis("Requests a second", NUMBER))
    plot.add(points, MARK.mark_line(), dots(), color=by_series(alt.Color, colours))
    return plot.finish("Goodput against rate", _HEIGHT)


def _point(result: RunResult, name: str, value: float, shown: str, href: Href) -> Row:
    tip = f"At {show_rate(result.run.rate)}, {name} {shown}"
    return {"x": result.run.rate, "y": value, "series": name, "tip": tip, "href": href(result.run)}


def _by_rate(sweep: Sweep, y: alt.Y) -> Plot:
    """With the highest rate that held."""
    scale = exactly(0, 1.05 * sweep.results[-1].run.rate or 1)
    plot = Plot(x_axis("Rate asked for, a second", NUMBER, scale), y)
    if best := sweep.highest:
        row = {"x": best.run.rate, "label": f"{best.outcome_words} at {show_rate(best.run.rate)}"}
        plot.add_rules([row], {"color": GREY, "strokeDash": DOTTED}, align="right", dx=-5, dy=8)
    return plot

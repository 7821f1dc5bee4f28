"""Charts over time."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import cycle

import altair as alt

from tailgate_analysis.change import Finding
from tailgate_analysis.error_budgets import ErrorBudget
from tailgate_analysis.explain import HeatMap, Series, release_starts
from tailgate_analysis.selection import Traffic, round_width
from tailgate_analysis.text import counted, local, show_moment, show_value, shown_zone
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.charts.axes import PERCENT, by_series, exactly, y_axis
from tailgate_dashboard.charts.plot import MARK, WITH_TIP, Plot, Spec, dots
from tailgate_dashboard.charts.theme import BLUE, DOTTED, GREY, MORE_COLOURS, ORANGE, RED, TEAL

# A link to the requests from one moment to another that meet a condition.
Href = Callable[[datetime, datetime, str | None], str | None]

_USUAL_LINES = {"p50": (TEAL, "square"), "p95": (BLUE, "circle"), "p99": (ORANGE, "triangle-up")}
_MORE_SHAPES = ("diamond", "cross", "triangle-down")
_MOST_RELEASES = 12
_MOST_TICKS = 12
_DAYS_WITHOUT_A_YEAR = 180
_LETTERS_ACROSS = 150  # about how many fit along the time axis
_LONGEST_NAME = 20
_LOGARITHMIC_FROM = 40
_HEAT = ["rgba(76,130,224,0.16)", "rgba(66,120,230,1)"]  # see-through, to suit either theme
_BRUSH = alt.selection_interval("window", encodings=["x"])


class Annotations:
    """The budgets, releases and regressions to mark. `href` links to a regression."""

    def __init__(
        self,
        traffic: Traffic,
        action: str,
        metric: str,
        findings: Sequence[Finding] = (),
        href: Callable[[Finding], str | None] = lambda finding: None,
    ) -> None:
        self.ceilings = traffic.budgets.ceilings(action, metric)
        self.releases = release_starts(traffic, action)
        self.findings, self.href = findings, href


def burn_down_chart(budgets: Sequence[ErrorBudget]) -> Spec:
    """From the first request of the period on."""
    first = min(each.since + each.width * int(each.requests.nonzero()[0][0]) for each in budgets)
    plot = Plot(_time_axis(first, budgets[0].until), y_axis("Error budget left", PERCENT))
    colours = dict(
        zip((each.line.label for each in budgets), cycle((BLUE, ORANGE, TEAL, *MORE_COLOURS)))
    )
    rows = [
        {"x": _epoch_ms(min(moment, each.until)), "y": left, "series": each.line.label}
        for each in budgets
        for bucket, left in enumerate([1.0, *each.left.tolist()])
        if (moment := each.since + each.width * bucket) >= first
    ]
    plot.add(rows, MARK.mark_line(strokeWidth=2), color=by_series(alt.Color, colours))
    plot.add_rules([{"y": 0, "label": "spent"}])
    return plot.finish("The error budget that is left, over time", 320)


def history_chart(
    series: Series, annotations: Annotations, href: Href | None = None, height: int = 400
) -> Spec:
    """Lines break where there was no traffic. With `href`, it can be clicked and dragged across."""
    extent = series.starts[0], series.starts[-1] + series.width
    plot = Plot(_time_axis(*extent), y_axis(scale=_latency_scale(series, annotations)))
    further = cycle(zip(MORE_COLOURS, _MORE_SHAPES, strict=False))
    colours, shapes = {}, {}
    for name in map(percentile_key, sorted(series.values, reverse=True)):
        colours[name], shapes[name] = _USUAL_LINES.get(name) or next(further)
    points = [
        {
            "x": _epoch_ms(middle),
            "y": ms,
            "series": percentile_key(rank),
            "tip": f"{percentile_key(rank)} {show_value(ms)}, of {counted(count, 'request')} "
            f"from {show_moment(start, '%b %d %T')}",
            "href": href and href(start, start + series.width, None),
        }
        for rank, values in series.values.items()
        for start, middle, ms, count in zip(
            series.starts, series.middles, values, series.requests, strict=True
        )
    ]
    line = MARK.mark_line(strokeWidth=1.6, invalid="break-paths-show-domains")
    marks = dots(34).encode(shape=by_series(alt.Shape, shapes))
    if href:
        marks = marks.add_params(_BRUSH)
    _annotate(plot, annotations, *extent)
    plot.add(points, line, marks, color=by_series(alt.Color, colours))
    return plot.finish("Percentiles over time", height)


def heat_chart(found: HeatMap, annotations: Annotations, href: Href) -> Spec:
    edges, width = found.bands.edges, found.width
    extent = found.cells[0][0], found.cells[-1][0] + width
    ends = [*edges, *(ms * by for ms in annotations.ceilings.values() for by in (0.97, 1.03))]
    latencies = y_axis(scale=exactly(min(ends), max(ends), found.bands.logarithmic))
    plot = Plot(_time_axis(*extent), latencies)
    rows = [
        {
            "x": _epoch_ms(start),
            "x2": _epoch_ms(start + width),
            "y": edges[band],
            "y2": edges[band + 1],
            "requests": count,
            "tip": f"{counted(count, 'request')} of {show_value(found.bands.start(band))} to "
            f"{show_value(edges[band + 1])}, from {show_moment(start, '%b %d %T')}",
            "href": href(start, start + width, found.bands.where(band)),
        }
        for start, band, count in found.cells
    ]
    scale = alt.Scale(type="sqrt", range=_HEAT, interpolate="rgb")
    legend = alt.Legend(title="Requests", tickCount=3, tickMinStep=1, format=",.0f")
    colour = alt.Color("requests:Q", scale=scale, legend=legend)
    plot.add(rows, WITH_TIP.mark_rect(cursor="pointer", aria=True).add_params(_BRUSH), color=colour)
    _annotate(plot, annotations, *extent)
    return plot.finish("Requests by time and latency", 420)


def _epoch_ms(moment: datetime) -> float:
    return moment.timestamp() * 1000


def _time_axis(since: datetime, until: datetime) -> alt.X:
    scale = alt.Scale(type="utc", domain=[since.astimezone(UTC), until.astimezone(UTC)])
    # Vega knows only UTC and the browser's zone, so it is given each tick and its label.
    ticks = list(_ticks(since, until))
    cases = (
        f"time(datum.value) == {_epoch_ms(t):.0f} ? '{_clock(t, until - since)}'" for t in ticks
    )
    values = [tick.astimezone(UTC) for tick in ticks]
    axis = alt.Axis(
        title=f"Time ({shown_zone()})", labelExpr=" : ".join([*cases, "''"]), values=values
    )
    return alt.X("x:T", scale=scale, axis=axis)


def _ticks(since: datetime, until: datetime) -> Iterator[datetime]:
    """At round times by the clock, whose sums a change of the clocks does not shift."""
    step, first = round_width((until - since) / _MOST_TICKS), local(since)
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
    tick = midnight - (midnight - first) // step * step
    while tick <= until:
        yield local(tick.astimezone(UTC))
        tick += step


def _clock(tick: datetime, length: timedelta) -> str:
    day = "%F" if length.days > _DAYS_WITHOUT_A_YEAR else "%b %d"
    return f"{tick:{'%T' if tick.second else '%R' if tick.hour or tick.minute else day}}"


def _latency_scale(series: Series, annotations: Annotations) -> alt.Scale:
    """Logarithmic where the tail would otherwise flatten the other lines into one."""
    shown = [ms for values in series.values.values() for ms in values if ms is not None]
    low, high = min(shown, default=0), max(shown, default=0)
    if low <= 0 or high < _LOGARITHMIC_FROM * low:
        return alt.Scale(zero=False, padding=16, nice=False)
    ends = [low, high, *annotations.ceilings.values()]
    return exactly(0.8 * min(ends), 1.25 * max(ends), logarithmic=True)


def _annotate(plot: Plot, annotations: Annotations, since: datetime, until: datetime) -> None:
    budgets = [
        {"y": ms, "label": f"{percentile_key(rank)} budget {show_value(ms)}"}
        for rank, ms in annotations.ceilings.items()
    ]
    releases, free_until = [], math.inf
    for name, at in reversed(annotations.releases[-_MOST_RELEASES:]):
        if since <= at <= until:
            # Where names would overlap, the newer one is shown.
            letter = (at - since) / (until - since) * _LETTERS_ACROSS
            label = name if letter + min(len(name), _LONGEST_NAME) < free_until else ""
            free_until = letter if label else free_until
            releases.append({"x": _epoch_ms(at), "label": label, "tip": f"Release {name}"})
    onsets = [
        {"x": _epoch_ms(each.started_at), "label": "▲ onset", "tip": each.summary}
        | {"href": annotations.href(each)}
        for each in annotations.findings
        if since <= each.started_at <= until
    ]
    plot.add_rules(budgets, x="width", dx=6, dy=0)
    plot.add_rules(releases, {"color": GREY}, align="left", limit=120)
    onset_line = {"color": RED, "strokeDash": DOTTED, "strokeWidth": 2}
    plot.add_rules(onsets, onset_line, y="height", align="right", dx=-5, fontWeight=600)

"""Charts over time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle

from tailgate_analysis.explain import HeatMap, Series
from tailgate_analysis.text import counted, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing.axes import Spec, epoch_ms, ranged, time_axis, value_axis
from tailgate_dashboard.drawing.layers import BLUE, GREY, ORANGE, RED, chart, labelled_rules, layer

# A link to the requests from one moment to another that meet a condition.
Href = Callable[[datetime, datetime, str | None], str | None]

_USUAL_LINES: dict[float, tuple[str, str]] = {
    50: ("#1fa393", "square"),
    95: (BLUE, "circle"),
    99: (ORANGE, "triangle-up"),
}
_FURTHER_LINES = (("#a06fd6", "diamond"), ("#e084bb", "cross"), ("#a9805b", "triangle-down"))
_MOST_RELEASES = 12
_LOGARITHMIC_FROM = 40
_HEAT = ["rgba(76,130,224,0.16)", "rgba(66,120,230,1)"]  # see-through, to suit either theme


@dataclass(frozen=True)
class Onset:
    at: datetime
    summary: str
    href: str | None = None


@dataclass(frozen=True)
class Landmarks:
    ceilings: Mapping[float, float]
    releases: Sequence[tuple[str, datetime]] = ()
    onsets: Sequence[Onset] = ()


def history(series: Series, landmarks: Landmarks, href: Href = lambda *_: None) -> Spec:
    """Lines break where there was no traffic."""
    extent = series.starts[0], series.starts[-1] + series.width
    x, y = time_axis("at", *extent), _latency_axis(series, landmarks)
    further = cycle(_FURTHER_LINES)
    ranks = sorted(series.values, reverse=True)
    colours, shapes = zip(*(_USUAL_LINES.get(rank) or next(further) for rank in ranks), strict=True)
    colour, shape = (
        {
            "field": "percentile",
            "scale": {"domain": [percentile_key(rank) for rank in ranks], "range": list(looks)},
            "legend": {"title": None, "orient": "top"},
        }
        for looks in (colours, shapes)
    )
    points = [
        {
            "at": epoch_ms(middle),
            "percentile": percentile_key(rank),
            "ms": ms,
            "tip": f"{percentile_key(rank)} {show_value(ms)}, of {counted(count, 'request')} "
            f"from {start:%b %d %H:%M:%S} UTC",
            "href": href(start, start + series.width, None),
        }
        for rank, values in series.values.items()
        for start, middle, ms, count in zip(
            series.starts, series.middles, values, series.requests, strict=True
        )
    ]
    bare = [{key: point[key] for key in ("at", "percentile", "ms")} for point in points]
    line = {"strokeWidth": 1.6, "invalid": "break-paths-show-domains"}
    # The unseen outline makes a point easier to hit.
    dot = {"size": 34, "opacity": 1, "filled": True, "stroke": "transparent", "strokeWidth": 8}
    layers = [
        layer(bare, "line", line, x=x, y=y, color=colour | {"legend": None}),
        *_landmarks(landmarks, x, y, *extent),
        layer(points, "point", dot, x=x, y=y, color=colour, shape=shape),
    ]
    resolve = {"resolve": {"scale": {"color": "independent", "shape": "independent"}}}
    return chart(layers, 400, "Percentiles over time", brushed=-1) | resolve


def heat(found: HeatMap, landmarks: Landmarks, href: Href = lambda *_: None) -> Spec:
    edges, width = found.bands.edges, found.width
    extent = found.cells[0][0], found.cells[-1][0] + width
    x = time_axis("at", *extent)
    ends = [
        edges[0],
        edges[-1],
        *(ms * by for ms in landmarks.ceilings.values() for by in (0.97, 1.03)),
    ]
    y = ranged(value_axis("ms"), min(ends), max(ends), found.bands.logarithmic)
    cells = [
        {
            "at": epoch_ms(start),
            "until": epoch_ms(start + width),
            "ms": edges[band],
            "up_to": edges[band + 1],
            "requests": count,
            "tip": f"{counted(count, 'request')} of {show_value(found.bands.start(band))} to "
            f"{show_value(edges[band + 1])}, from {start:%b %d %H:%M:%S} UTC",
            "href": href(start, start + width, found.bands.where(band)),
        }
        for start, band, count in found.cells
    ]
    colour = {
        "field": "requests",
        "type": "quantitative",
        "scale": {"type": "sqrt", "range": _HEAT, "interpolate": "rgb"},
        "legend": {"title": "Requests", "orient": "top", "titleOrient": "left", "tickCount": 3},
    }
    far = {"x2": {"field": "until"}, "y2": {"field": "up_to"}}
    layers = [
        layer(cells, "rect", {}, x=x, y=y, color=colour, **far),
        *_landmarks(landmarks, x, y, *extent),
    ]
    return chart(layers, 420, "Requests by time and latency", brushed=0)


def _latency_axis(series: Series, landmarks: Landmarks) -> Spec:
    """Logarithmic where the tail would otherwise flatten the other lines into one."""
    shown = [ms for values in series.values.values() for ms in values if ms is not None]
    low, high = min(shown, default=0), max(shown, default=0)
    if low <= 0 or high < _LOGARITHMIC_FROM * low:
        return value_axis("ms") | {"scale": {"zero": False}}
    ends = [low, high, *landmarks.ceilings.values()]
    return ranged(value_axis("ms", "Logarithmic"), 0.8 * min(ends), 1.25 * max(ends), True)


def _landmarks(
    landmarks: Landmarks, x: Spec, y: Spec, since: datetime, until: datetime
) -> list[Spec]:
    budgets = [
        {"ms": ms, "words": f"{percentile_key(rank)} budget {show_value(ms)}"}
        for rank, ms in landmarks.ceilings.items()
    ]
    releases = [
        {"at": epoch_ms(at), "words": name, "tip": f"Release {name}"}
        for name, at in landmarks.releases[-_MOST_RELEASES:]
        if since <= at <= until
    ]
    onsets = [
        {"at": epoch_ms(onset.at), "words": "▲ onset", "tip": onset.summary, "href": onset.href}
        for onset in landmarks.onsets
        if since <= onset.at <= until
    ]
    beside, inside = (
        {"align": "left", "x": "width", "dx": 6},
        {"align": "right", "y": "height", "dx": -5},
    )
    return [
        *labelled_rules(budgets, {"color": RED, "strokeDash": [6, 4]}, beside, y=y),
        *labelled_rules(releases, {"color": GREY}, {"y": 0, "dy": -8, "limit": 120}, x=x),
        *labelled_rules(
            onsets,
            {"color": RED, "strokeDash": [2, 3], "strokeWidth": 2},
            inside | {"dy": -8, "fontWeight": 600},
            x=x,
        ),
    ]

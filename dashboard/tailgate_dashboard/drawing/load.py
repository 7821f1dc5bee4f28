"""A sweep's charts and table, and the list of load runs."""

from collections.abc import Callable, Sequence

from tailgate_analysis.load import RunResult, Sweep, show_rate
from tailgate_analysis.selection import LoadRun
from tailgate_analysis.text import counted, show_interval, show_moment, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing.axes import NUMBER, Spec, ranged, value_axis
from tailgate_dashboard.drawing.layers import BLUE, GREY, RED, chart, labelled_rules, layer
from tailgate_dashboard.drawing.markup import Content, Html, link, muted, table, tag
from tailgate_dashboard.drawing.verdicts import verdict_chip

Href = Callable[[LoadRun], str | None]

_TEAL = "#1fa393"
_HEIGHT = 360
_LOGARITHMIC_FROM = 12


def result_chip(result: RunResult) -> Html:
    verdict = "no_data" if result.verdict == "distorted" else result.verdict
    return verdict_chip(verdict, result.outcome_words.capitalize())


def latency_by_rate(sweep: Sweep, href: Href) -> Spec:
    rank, ceiling = percentile_key(sweep.results[0].percentile), sweep.results[0].ceiling_ms
    points, whiskers, ends = [], [], [ceiling] if ceiling else []
    for result in sweep.results:
        if not (found := result.latency):
            continue
        spread = f" ({show_interval(found.low, found.high)})"
        for name, ms, more in (("median", result.p50_ms or 0, ""), (rank, found.value, spread)):
            points.append(_point(result, name, ms, show_value(ms) + more, href))
            ends.append(ms)
        low, high = found.low or found.value, found.high or found.value
        whiskers.append({"rate": result.run.rate, "value": low, "high": high})
        ends.append(high)
    least, most = max(min(ends), 0.01), max(*ends, 0.02)
    is_wide = most > _LOGARITHMIC_FROM * least
    axis = value_axis("value", "Logarithmic" if is_wide else None)
    x, y = _rate_axis(sweep), ranged(axis, 0.8 * least * is_wide, 1.15 * most, is_wide)
    budget = (
        [{"value": ceiling, "words": f"{rank} budget {show_value(ceiling)}"}] if ceiling else []
    )
    unbounded = [
        {"rate": each.run.rate, "value": each.latency.value, "high": 1.15 * most}
        for each in sweep.results
        if each.latency and each.latency.high is None
    ]
    faint = {"color": BLUE, "strokeDash": [2, 4], "opacity": 0.6}
    inside = {"align": "left", "x": 4, "dy": -8}
    layers = [
        *labelled_rules(budget, {"color": RED, "strokeDash": [6, 4]}, inside, y=y),
        *_highest_rate(sweep, x),
        layer(whiskers, "rule", {"color": BLUE}, x=x, y=y, y2={"field": "high"}),
        layer(unbounded, "rule", faint, x=x, y=y, y2={"field": "high"}),
        *_lines(points, {rank: BLUE, "median": _TEAL}, x, y),
    ]
    return chart(layers, _HEIGHT, "Latency against rate")


def goodput_by_rate(sweep: Sweep, href: Href) -> Spec:
    points = [
        _point(result, name, rate, show_rate(rate), href)
        for result in sweep.results
        for name, rate in (
            ("sent", result.sent_rate),
            ("answered", result.throughput),
            ("goodput", result.goodput),
        )
        if rate is not None
    ]
    x, y = _rate_axis(sweep), value_axis("value", "Requests a second", NUMBER)
    colours = {"sent": GREY, "answered": _TEAL, "goodput": BLUE}
    layers = [*_highest_rate(sweep, x), *_lines(points, colours, x, y)]
    return chart(layers, _HEIGHT, "Goodput against rate")


def rates_table(sweep: Sweep, href: Href) -> Html:
    rank = percentile_key(sweep.results[0].percentile)
    columns = {"Rate": "number", "Verdict": "plain"}
    columns |= dict.fromkeys(("Requests", "Goodput", "Failed", rank, "95% interval"), "number")
    rows = (
        [
            link(href(result.run), show_rate(result.run.rate)),
            result_chip(result),
            f"{result.run.requests:,}",
            show_rate(result.goodput),
            show_value(result.error_rate, "rate"),
            tag("b", show_value(result.latency.value)) if result.latency else "–",
            show_interval(result.latency.low, result.latency.high) if result.latency else "–",
            muted(result.why),
        ]
        for result in sweep.results
    )
    return table(columns | {"Why": "plain"}, rows)


def runs_table(groups: Sequence[Sequence[LoadRun]], href: Href) -> Html:
    """A group is one run, or those of a sweep."""

    def row(runs: Sequence[LoadRun]) -> list[Content]:
        first, rates = runs[0], sorted(run.rate for run in runs)
        span = " to ".join(dict.fromkeys(map(show_rate, (rates[0], rates[-1]))))
        refused = first.distortion and not first.sweep
        return [
            link(href(first), first.sweep or first.name),
            show_moment(min(run.started_at for run in runs)),
            first.action,
            [span, muted(f" · {counted(len(runs), 'rate')}") if first.sweep else None],
            f"{sum(run.requests for run in runs):,}",
            muted(f"Not reported: {first.distortion}" if refused else first.target),
        ]

    columns = {"Name": "name", "Began": "plain", "Action": "name", "Rate": "plain"}
    return table(columns | {"Requests": "number", "Target": "plain"}, map(row, groups))


def _point(result: RunResult, name: str, value: float, shown: str, href: Href) -> Spec:
    tip = f"At {show_rate(result.run.rate)}, {name} {shown}"
    return {"rate": result.run.rate, "name": name, "value": value} | {
        "tip": tip,
        "href": href(result.run),
    }


def _lines(points: list[Spec], colours: dict[str, str], x: Spec, y: Spec) -> list[Spec]:
    colour = {
        "field": "name",
        "scale": {"domain": list(colours), "range": list(colours.values())},
        "legend": {"title": None, "orient": "top"},
    }
    dot = {"size": 50, "opacity": 1, "filled": True, "stroke": "transparent", "strokeWidth": 8}
    return [
        layer(points, "line", {"strokeWidth": 1.8}, x=x, y=y, color=colour),
        layer(points, "point", dot, x=x, y=y, color=colour),
    ]


def _rate_axis(sweep: Sweep) -> Spec:
    axis = value_axis("rate", "Rate asked for, a second", NUMBER, grid=False)
    return ranged(axis, 0, 1.05 * sweep.results[-1].run.rate or 1, False)


def _highest_rate(sweep: Sweep, x: Spec) -> list[Spec]:
    if not (highest := sweep.highest):
        return []
    row = {
        "rate": highest.run.rate,
        "words": f"{highest.outcome_words} at {show_rate(highest.run.rate)}",
    }
    label = {"align": "right", "y": 8, "dx": -5}
    return labelled_rules([row], {"color": GREY, "strokeDash": [2, 3]}, label, x=x)

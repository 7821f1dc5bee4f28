"""Predictions, and levers ranked by what they recover."""

import math
import shlex
from collections.abc import Callable, Sequence

from tailgate_analysis.text import show_value
from tailgate_analysis.verdicts import Verdict
from tailgate_analysis.whatif import Lever, Line, Point, Prediction, Ranking, recoverable
from tailgate_budgets import Budget
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing.axes import Spec, value_axis
from tailgate_dashboard.drawing.layers import BLUE, GREY, RED, chart, labelled_rules, layer
from tailgate_dashboard.drawing.markup import (
    Content,
    Html,
    heading,
    join,
    link,
    muted,
    notice,
    percent,
    stretch,
    table,
    tag,
)
from tailgate_dashboard.drawing.verdicts import verdict_chip

_OUTCOMES: dict[Verdict | None, str] = {"ok": "Would hold", "breach": "Over budget"}
_BAR_KEY = (
    "The bar is the prediction and its striped end the time recovered; the whisker is the 95% "
    "interval, the upright the budget."
)


def pulled(levers: Sequence[Lever], without: Callable[[Lever], str]) -> Html:
    chips = (
        tag("span", each.words, tag("a", "✕", href=without(each), aria_label="Take out"))
        for each in levers
    )
    return tag("div.pulled", chips)


def grounds(found: Prediction) -> Html:
    rows = (
        (
            line.after.budget.label,
            show_value(line.observed_ms),
            _predicted(line),
            show_value(line.after.budget.target if line.verdict else None),
            _outcome(line),
        )
        for line in (found.line, *found.others)
    )
    columns = {"": "plain", "Now": "number", "Predicted": "number", "Budget": "number"}
    action = shlex.quote(found.line.after.budget.action)
    budget = found.line.after.budget
    options = " ".join(each.option for each in found.levers)
    options += f" --percentile {budget.percentile:g}" + " --metric ttft" * (budget.metric == "ttft")
    return join(
        table(columns | {"Verdict": "plain"}, rows),
        map(notice, found.notes),
        tag("ul.assumed", (tag("li", words) for words in found.assumptions)),
        tag("code.command", f"tailgate whatif --action {action} {options}"),
    )


def ranked(ranking: Ranking, toggle: Callable[[Lever], Content], streaming: str) -> Html:
    now = ranking.now.line
    ceiling = now.after.budget.target if now.verdict else 0
    longest = 1.08 * max(now.observed_ms, min(ceiling, 2 * now.observed_ms))
    rows = [
        (
            tag("span", each.levers[0].words, title=" ".join(each.assumptions)),
            tag("b", show_value(recoverable(each.line))),
            _bar(each.line, longest),
            _predicted(each.line),
            _outcome(each.line),
            toggle(each.levers[0]),
        )
        for each in ranking.levers
    ]
    columns = {"Lever": "lever", "Recovers": "number", "": "wide", "Predicted": "number"}
    return join(
        tag("p.answer", ranking.summary),
        [
            table(columns | {"Verdict": "plain", " ": "number"}, rows),
            tag("div.aside.muted", _BAR_KEY),
        ]
        if rows
        else None,
        notice(f"With streaming, {ranking.streaming.summary}", link(streaming, "Try"))
        if ranking.streaming
        else None,
        map(notice, ranking.now.notes),
        [heading("Calls in a row"), (tag("p.answer", each.words) for each in ranking.patterns)]
        if ranking.patterns
        else None,
    )


def _predicted(line: Line) -> Html:
    return join(tag("b", show_value(line.after.observed)), tag("small", line.after.interval))


def _outcome(line: Line) -> Html:
    return verdict_chip(line.verdict, _OUTCOMES.get(line.verdict)) if line.verdict else muted("–")


def _bar(line: Line, longest: float) -> Html:
    after, ceiling = line.after, line.after.budget.target / longest
    end, low, high = ((ms or 0) / longest for ms in (after.observed, after.low, after.high))
    return tag(
        f"div.bar.{line.verdict or 'no_data'}",
        tag("i.recovered", style=stretch(end, line.observed_ms / longest)),
        tag("i.fill", style=f"width:{percent(end)}"),
        tag("i.whisker" if high else "i.whisker.open", style=stretch(low, high or 1)),
        tag("i.ceiling", style=f"left:{percent(ceiling)}") if ceiling < 1 else None,
        aria_hidden="true",
    )


def curves(points: Sequence[Point], budget: Budget) -> Spec:
    ranks = [percentile_key(point.percentile) for point in points]
    rows = [
        {"rank": rank, "ms": ms, "when": when, "tip": f"{when}: {rank} {show_value(ms)}"}
        for rank, point in zip(ranks, points, strict=True)
        for when, ms in (("Now", point.observed_ms), ("Predicted", point.predicted_ms))
    ]
    axis = {"labelAngle": 0, "title": None}
    x, y = {"field": "rank", "type": "ordinal", "sort": ranks, "axis": axis}, value_axis("ms")
    colour = {
        "field": "when",
        "scale": {"domain": ["Now", "Predicted"], "range": [GREY, BLUE]},
        "legend": {"title": None, "orient": "top"},
    }
    layers = [
        layer(rows, "line", {"strokeWidth": 2}, x=x, y=y, color=colour),
        layer(rows, "circle", {"size": 50, "opacity": 1}, x=x, y=y, color=colour),
    ]
    if math.isfinite(budget.target):
        ceiling = [{"ms": budget.target, "words": f"{budget.label} budget"}]
        label = {"x": 4, "align": "left", "dy": -7}
        layers += labelled_rules(ceiling, {"color": RED, "strokeDash": [6, 4]}, label, y=y)
    return chart(layers, 320, "Percentiles now and after the change")

"""An action's variants: latency against quality and cost, and which to choose."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.frontier import (
    COST_PER,
    LOAD_RUN,
    Figure,
    Frontier,
    Outcome,
    Preference,
    Recorded,
    Variant,
    frontier_of,
    matrix_runs,
    read_question,
    recorded_runs,
)
from tailgate_analysis.selection import load_runs
from tailgate_analysis.text import counted, show_cost, show_interval, show_value
from tailgate_analysis.verdicts import Verdict
from tailgate_budgets.prices import Prices
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Html, heading, join, link, muted, notice, tag, with_code
from tailgate_dashboard.shell import Panel, Url, Visit, controls, draw, draw_title, show_panels

_MEASURES = {
    "quality": ("Quality", "Up and to the left is better."),
    "cost": ("Cost", "Down and to the left is better."),
    "errors": ("Errors", "Down and to the left is better."),
}
_VERDICTS: dict[Outcome, Verdict] = {"unclear": "unclear", "fails": "breach"}
_CHART_KEY = (
    "Solid points are on the frontier. Whiskers are 95% intervals; an unbounded one runs off."
)

_MOST_KEYS = 200
_MOST_RUNS = 8
_ASKED = ("score", "metric", "percentile", "budget", "floor", "max_errors", "headroom")
_NOTHING_VARIES = (
    "No request here has a value for that, so there is nothing to compare. Choose another key, "
    "label variants with `tailgate.tag(k=4)`, or run some with `tailgate pareto TARGET --vary`."
)
_PREFERENCES: dict[Preference, str] = {
    "cost": "The cheapest",
    "quality": "The best score",
    "latency": "The fastest",
}

_TONES = {"recommended": "ok", "unclear": "unclear", "none": "breach"}


def show(visit: Visit) -> None:
    url, traffic = visit.url, visit.traffic
    names = traffic.action_names
    action = visit.pinned("action", names[0]) if names else None
    action = action if action in names else next(iter(names), None)
    with st.container(horizontal=True):
        draw_title(visit, "Frontier", action=action)
        if action:
            controls.action(names, action, clears=("by", *_ASKED), width=200)
    if runs := visit.rendered(_runs):
        draw(runs)
    if action is None:
        return
    if url["action"] not in (None, action):
        draw(notice("No request in this selection has the action that was asked for."))
    recorded = visit.cached(("frontier", action), lambda: Recorded(traffic, action))
    prices = visit.prices()
    key = ("frontier", url.but(), repr(prices))
    try:
        found = visit.cached(key, lambda: _frontier(visit, recorded, prices))
    except TailgateError as error:
        unasked = {k: v for k, v in url.parameters.items() if k not in ("by", "prefer", *_ASKED)}
        usual = replace(visit, url=Url(url.page, unasked))
        with suppress(TailgateError):  # the controls stay, so that the typo can be mended there
            _offer_terms(url, recorded, _frontier(usual, recorded, prices))
        plain = link(usual.url.but(), "Use the defaults")
        draw(notice(ui.as_sentence(str(error)), plain, kind="error"))
        return
    _offer_terms(url, recorded, found)
    if not any(value for variant in found.variants for value in variant.values.values()):
        draw(notice(_NOTHING_VARIES))
        return
    draw(
        tag(f"div.notice.choice.{_TONES[found.verdict]}", found.summary),
        tag("ul.caveats.muted", (tag("li", with_code(note)) for note in found.notes)),
    )
    panels, variants = visit.cached((key, "drawn"), lambda: _drawn(url, found))
    if panels:
        show_panels(url, *panels)
    draw(ui.footnote(_CHART_KEY) if panels else None, variants)


def _frontier(visit: Visit, recorded: Recorded, prices: Prices) -> Frontier:
    url, traffic = visit.url, visit.traffic
    question = read_question(
        by=[url["by"] or ""],
        prefer=next((each for each in _PREFERENCES if each == url["prefer"]), None),
        **{name: url[name] for name in _ASKED},
    )
    parts = [recorded]
    if LOAD_RUN in question.by:
        every_run = replace(traffic.selection, action=recorded.action, load_run=None)
        parts = recorded_runs(traffic.source, every_run)
    return frontier_of(parts, question, prices)


def _runs(visit: Visit) -> Html:
    """Links to the newest matrices, and to all load runs side by side."""
    url, source = visit.url, visit.traffic.source
    links = [link(url.to("frontier", run=name), name) for name in matrix_runs(source)[:_MOST_RUNS]]
    links = [muted("Matrices:"), *links] if links else []
    if len(load_runs(source)) > 1:
        every = url.to("frontier", run=url["run"] or "latest", by=LOAD_RUN)
        links.append(link(every, "Compare load runs"))
    return tag("div.aside", links) if links else Html()


def _offer_terms(url: Url, recorded: Recorded, found: Frontier) -> None:
    """Each empty field shows what stands in for it."""
    terms = found.terms
    varied = list(recorded.varied_keys.items())[:_MOST_KEYS]
    keys = {key: f"{key} ({counted(values, 'value')})" for key, values in varied}
    keys[LOAD_RUN] = "load runs"
    by = ",".join(found.by)
    joined = {
        f"{by},{key}": f"{', '.join(found.by)} and {key}"
        for key, _ in varied
        if key not in found.by
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        options = {by: ", ".join(found.by)} | keys | joined
        choose = partial(controls.choice, labelled=True)
        choose("Variants by", "by", options, current=url["by"] or by, typed=True)
        if len(found.scores) > 1:
            choose("Score", "score", found.scores, width=170, current=terms.score, clears=["floor"])
        budget = show_value(terms.budget_ms) if terms.budget_ms else "None"
        controls.text(f"Budget at {terms.latency.label}", "budget", budget, width=150)
        controls.text("Headroom", "headroom", show_value(terms.headroom, "rate"), width=110)
        if terms.score:
            floor = show_value(terms.floor.target, "score") if terms.floor else "None"
            controls.text("Quality floor", "floor", floor, width=110)
        choose("Prefer", "prefer", _PREFERENCES, width=170, current=found.prefer)


def _drawn(url: Url, found: Frontier) -> tuple[list[Panel], Html]:
    def requests(variant: Variant) -> str:
        return url.to_requests(variant.where, action=found.action, run=variant.load_run)

    titles, tip = _headings(found), partial(_tip, found)
    panels = (
        Panel(f"{title} against {found.terms.latency.label}", how, chart=chart)
        for measure, (title, how) in _MEASURES.items()
        if measure in titles
        and (chart := charts.frontier_chart(found, measure, titles[measure], requests, tip))
    )
    how = "The best first, each figure with its 95% interval."
    how += f" From {found.window}." if LOAD_RUN in found.by else ""
    return list(islice(panels, 2)), join(heading("Variants", how), _variant_table(found, requests))


def _headings(found: Frontier) -> dict[str, str]:
    """By the name of each figure that some variant has, or has a reason to lack."""
    shown = {"latency": found.terms.latency.label}
    if found.terms.score:
        shown["quality"] = f"Mean {found.terms.score} score"
    if any(variant.cost or variant.cost_note for variant in found.variants):
        shown["cost"] = f"Cost per {COST_PER:,} requests" + (
            f", {found.currency}" if found.currency else ""
        )
    return shown | {"errors": "Error rate"}


def _tip(found: Frontier, variant: Variant) -> str:
    figures = (
        f"{title} {_shows(found)[name](figure.value)}"
        for name, title in _headings(found).items()
        if (figure := getattr(variant, name))
    )
    return f"{variant.label}: {'; '.join(figures)}; {counted(variant.requests, 'request')}"


def _variant_table(found: Frontier, href: Callable[[Variant], str]) -> Html:
    def row(variant: Variant) -> ui.Cells:
        name = link(href(variant), variant.label, title=variant.label)
        best = tag("small", "On the frontier") if variant.on_frontier else None
        chip = ui.verdict_chip(
            _VERDICTS.get(variant.outcome, "ok"), charts.OUTCOMES[variant.outcome][0]
        )
        return {
            ", ".join(found.by) + " ": ui.Cell("name", [name, best]),
            "Outcome": ui.Cell(
                "wide", [chip, tag("small", variant.reason, " ", variant.cost_note)]
            ),
            **{
                title: _cell(getattr(variant, measure), shows[measure], variant.requests)
                for measure, title in titles.items()
            },
            "Requests": link(href(variant), f"{variant.requests:,} →"),
        }

    titles, shows = _headings(found), _shows(found)
    return tag("div.variants", ui.table(map(row, found.variants)))


def _shows(found: Frontier) -> dict[str, Callable[[float], str]]:
    return {
        "latency": show_value,
        "quality": partial(show_value, unit="score"),
        "cost": partial(show_cost, currency=found.currency),
        "errors": lambda rate: show_value(round(rate, 3 if rate > 0.01 else 4), "rate"),
    }


def _cell(figure: Figure | None, show: Callable[[float], str], requests: int) -> Html:
    if figure is None:
        return muted("–")
    ends = show_interval(figure.low, figure.high, show)
    count = tag("small", f"n = {figure.requests:,}") if figure.rests_on_fewer(requests) else None
    return join(tag("b", show(figure.value)), tag("small", ends), count)

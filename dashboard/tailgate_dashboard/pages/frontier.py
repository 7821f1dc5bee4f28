"""An action's variants: latency against quality and cost, and which to choose."""

from dataclasses import replace
from functools import partial

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.frontier import (
    LOAD_RUN,
    Frontier,
    Preference,
    Recorded,
    Variant,
    frontier_of,
    matrix_runs,
    read_question,
    recorded_runs,
)
from tailgate_analysis.selection import load_runs
from tailgate_analysis.text import counted, show_value
from tailgate_budgets.prices import Prices, load_prices
from tailgate_dashboard import controls
from tailgate_dashboard.charting import Panel, show_panel
from tailgate_dashboard.drawing import frontier as drawing
from tailgate_dashboard.drawing.frontier_chart import Upright, frontier_chart
from tailgate_dashboard.drawing.markup import Html, heading, join, link, muted, notice, tag
from tailgate_dashboard.place import Place
from tailgate_dashboard.visit import Visit, draw, draw_title
from tailgate_sql.text import joined_with_and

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
_UPRIGHTS: dict[Upright, tuple[str, str]] = {
    "quality": ("Quality", "Up and to the left is better."),
    "cost": ("Cost", "Down and to the left is better."),
    "errors": ("Errors", "Down and to the left is better."),
}


def show(visit: Visit) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    names = traffic.action_names
    action = place["action"] if place["action"] in names else next(iter(names), None)
    with st.container(horizontal=True):
        draw_title(visit, "Frontier", action=action)
        if action:
            choices = {name: name for name in names}
            clears = ("by", *_ASKED)
            controls.choice("Action", "action", choices, width=200, current=action, clears=clears)
    if runs := snapshot.keep(("frontier runs", place.but()), lambda: _runs(visit)):
        draw(runs)
    if action is None:
        return
    if place["action"] not in (None, action):
        draw(notice("No request in this selection has the action that was asked for."))
    recorded = snapshot.keep(("frontier", action), lambda: Recorded(traffic, action))
    prices = prices_of(visit)
    key = ("frontier", place.but(), repr(prices))
    try:
        found = snapshot.keep(key, lambda: _frontier(visit, recorded, prices))
    except TailgateError as error:
        cause = str(error).rstrip(".")
        plain = link(place.but(**dict.fromkeys(("by", "prefer", *_ASKED))), "Use the defaults")
        draw(notice(f"{cause[:1].upper()}{cause[1:]}.", plain, kind="error"))
        return
    _offer_terms(recorded, found)
    if not any(value for variant in found.variants for value in variant.values.values()):
        draw(notice(_NOTHING_VARIES))
        return
    draw(drawing.answer(found), drawing.notes(found))
    panels, table = snapshot.keep((key, "drawn"), lambda: _drawn(place, found))
    if panels:
        for panel, column in zip(panels, st.columns(len(panels), gap="large"), strict=True):
            with column:
                show_panel(place, panel)
    draw(drawing.chart_key() if panels else None, table)


def prices_of(visit: Visit) -> Prices:
    try:
        return load_prices(beside=visit.context.budgets_file.path)
    except TailgateError as error:
        draw(notice(f"Costs are left out. {error}", kind="error"))
        return Prices()


def _frontier(visit: Visit, recorded: Recorded, prices: Prices) -> Frontier:
    place, traffic = visit.place, visit.snapshot.traffic
    question = read_question(
        by=[place["by"] or ""],
        prefer=next((each for each in _PREFERENCES if each == place["prefer"]), None),
        **{name: place[name] for name in _ASKED},
    )
    parts = [recorded]
    if LOAD_RUN in question.by:
        every_run = replace(traffic.selection, action=recorded.action, load_run=None)
        parts = recorded_runs(traffic.source, every_run)
    return frontier_of(parts, question, prices)


def _runs(visit: Visit) -> Html:
    """Links to the newest matrices, and to all load runs side by side."""
    place, source = visit.place, visit.snapshot.traffic.source
    links = [
        link(place.to("frontier", run=name), name) for name in matrix_runs(source)[:_MOST_RUNS]
    ]
    links = [muted("Matrices:"), *links] if links else []
    if len(load_runs(source)) > 1:
        every = place.to("frontier", run=place["run"] or "latest", by=LOAD_RUN)
        links.append(link(every, "Compare load runs"))
    return tag("div.aside", links) if links else Html()


def _offer_terms(recorded: Recorded, found: Frontier) -> None:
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
        controls.choice("Variants by", "by", options, current=by, labelled=True, typed=True)
        if len(found.scores) > 1:
            scores = {score: score for score in found.scores}
            controls.choice(
                "Score",
                "score",
                scores,
                width=170,
                current=terms.score,
                clears=["floor"],
                labelled=True,
            )
        budget = show_value(terms.budget_ms) if terms.budget_ms else "None"
        controls.text(f"Budget at {terms.latency.label}", "budget", budget, width=150)
        controls.text("Headroom", "headroom", show_value(terms.headroom, "rate"), width=110)
        if terms.score:
            floor = show_value(terms.floor.target, "score") if terms.floor else "None"
            controls.text("Quality floor", "floor", floor, width=110)
        preferences = {str(name): words for name, words in _PREFERENCES.items()}
        controls.choice(
            "Prefer", "prefer", preferences, width=170, current=found.prefer, labelled=True
        )


def _drawn(place: Place, found: Frontier) -> tuple[list[Panel], Html]:
    def requests(variant: Variant) -> str:
        where = joined_with_and(place["where"], variant.where) if place["where"] else variant.where
        return place.to("requests", action=found.action, where=where, run=variant.load_run)

    titles, tip = drawing.headings(found), partial(drawing.tip, found)
    panels = [
        Panel(heading(f"{title} against {found.terms.latency.label}", how), chart)
        for upright, (title, how) in _UPRIGHTS.items()
        if upright in titles
        and (chart := frontier_chart(found, upright, titles[upright], requests, tip))
    ]
    how = "The best first, each figure with its 95% interval."
    how += f" From {found.window}." if LOAD_RUN in found.by else ""
    return panels[:2], join(heading("Variants", how), drawing.variant_table(found, requests))

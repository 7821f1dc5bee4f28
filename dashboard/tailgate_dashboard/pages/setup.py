"""How to send spans, whether they arrive, the collector's health, and a first budgets file."""

from collections.abc import Callable
from datetime import UTC, datetime

import streamlit as st

from tailgate_analysis.health import Problem, problems, senders_of
from tailgate_dashboard import controls
from tailgate_dashboard.budgets_editor import show_editor
from tailgate_dashboard.drawing import collector
from tailgate_dashboard.drawing.markup import Html, heading, link, tag, with_code
from tailgate_dashboard.drawing.verdicts import verdict_chip
from tailgate_dashboard.snippets import WAYS, caveats, snippets
from tailgate_dashboard.visit import Visit, draw, simulated_chip

_VIEWS = {"send": "Send traces", "health": "Collector health", "budgets": "Propose budgets"}
_TICK_SECONDS = 5


def show(visit: Visit) -> None:
    view = visit.place.one_of("view", _VIEWS)
    if view == "budgets":
        draw(_top(visit, "Try budgets before you adopt them", problems(visit.context.health())))
        show_editor(visit)
    elif view == "health":
        _ticking(_show_health, visit)
    else:
        _ticking(_show_sending, visit)


def _ticking(part: Callable[[Visit], None], visit: Visit) -> None:
    """Silence and a full disk change nothing in the store, so the usual refresh misses them."""
    st.fragment(part, run_every=None if visit.place["live"] == "off" else _TICK_SECONDS)(visit)


def _top(visit: Visit, title: str, found: list[Problem]) -> list[Html]:
    current = visit.place.one_of("view", _VIEWS)
    is_urgent = any(trouble.is_urgent for trouble in found)
    count = verdict_chip("breach" if is_urgent else "unclear", str(len(found))) if found else None
    tabs = (
        tag(
            "a",
            words,
            count if view == "health" else None,
            href=visit.place.to("setup", view=view),
            aria_current="true" if view == current else None,
        )
        for view, words in _VIEWS.items()
    )
    simulated = simulated_chip(visit.snapshot.traffic.scope.simulated)
    return [tag("div.title", tag("h1", title), simulated), tag("div.tabs", tabs)]


def _show_sending(visit: Visit) -> None:
    context, snapshot, now = visit.context, visit.snapshot, datetime.now(UTC)
    seen = snapshot.keep("arrivals", lambda: senders_of(snapshot.traffic.source))
    draw(_top(visit, collector.arrivals_headline(seen, now), problems(context.health())))
    left, right = st.columns(2, gap="large")
    with left, st.container(gap="xsmall"):
        draw(heading("What to paste"))
        way = visit.place.one_of("way", WAYS)
        controls.switch("Way", "way", WAYS, way)
        for snippet in snippets(context, way, st.context.headers.get("Host", "")):
            code = tag("div.snippet", tag("button", "Copy"), tag("pre", snippet.code))
            draw(tag("div.instruction", with_code(snippet.words)), code)
        if way != "files":
            draw(tag("small.after", with_code(words)) for words in caveats(context))
    with right:
        draw(collector.senders(seen, now))


def _show_health(visit: Visit) -> None:
    health = visit.context.health()
    found = problems(health)
    watch = f"To watch it from outside: `{visit.context.otlp_http_url}/healthz`, or `/metrics`. "
    query = link(visit.place.to("sql", q="FROM health"), "Query it")
    draw(
        _top(visit, collector.health_headline(found), found),
        collector.health_report(health, found),
        tag("small.after", with_code(watch), query),
    )

"""How to send spans, whether they arrive, the collector's health, and the budgets editor."""

from collections.abc import Callable
from datetime import UTC, datetime

import streamlit as st

from tailgate_analysis.health import Problem, diagnose, problems, refusal, senders_of
from tailgate_analysis.verdicts import Verdict
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, Html, heading, link, tag, with_code
from tailgate_dashboard.pages.setup.collector import (
    LATELY,
    arrivals_headline,
    health_headline,
    health_report,
    problem_notice,
    senders,
)
from tailgate_dashboard.pages.setup.editor import show_editor
from tailgate_dashboard.pages.setup.snippets import WAYS, caveats, snippets
from tailgate_dashboard.shell import Visit, controls, draw

_VIEWS = {
    "send": "Send traces",
    "doctor": "Check instrumentation",
    "health": "Collector health",
    "budgets": "Edit budgets",
}
_REFRESH_SECONDS = 5


def show(visit: Visit) -> None:
    view = visit.url.one_of("view", _VIEWS)
    if view == "budgets":
        draw(_top(visit, "Try an edit before you save it", problems(visit.context.health())))
        show_editor(visit)
    elif view == "doctor":
        _show_diagnosis(visit)
    elif view == "health":
        _refreshing(_show_health, visit)
    else:
        _refreshing(_show_sending, visit)


def _refreshing(part: Callable[[Visit], None], visit: Visit) -> None:
    """Silence and a full disk change nothing in the store, so the usual refresh misses them."""
    st.fragment(part, run_every=None if visit.url["live"] == "off" else _REFRESH_SECONDS)(visit)


def _top(visit: Visit, title: str, found: list[Problem]) -> list[Html]:
    url, titles = visit.url, dict[str, Content](_VIEWS)
    if found:
        verdict: Verdict = "breach" if any(problem.is_urgent for problem in found) else "unclear"
        titles["health"] = [_VIEWS["health"], ui.verdict_chip(verdict, str(len(found)))]
    views = ui.tabs(titles, url.one_of("view", _VIEWS), lambda view: url.to("setup", view=view))
    return [ui.page_title(title, ui.simulated_chip(visit.traffic.scope.simulated)), views]


def _show_sending(visit: Visit) -> None:
    context, now = visit.context, datetime.now(UTC)
    seen = visit.cached("arrivals", lambda: senders_of(visit.traffic.source))
    health = context.health()
    draw(_top(visit, arrivals_headline(seen, now), problems(health)))
    if not seen.heard_since(now - LATELY):  # a refusal is then the likely reason
        draw(problem_notice(refusal(*each)) for each in health.get("refused_because", {}).items())
    left, right = st.columns(2, gap="large")
    with left, st.container(gap="xsmall"):
        draw(heading("What to paste"))
        way = visit.url.one_of("way", WAYS)
        controls.switch("Way", "way", WAYS, way)
        for snippet in snippets(context, way, st.context.headers.get("Host", "")):
            code = tag("div.snippet", tag("button", "Copy"), tag("pre", snippet.code))
            draw(tag("div.instruction", with_code(snippet.words)), code)
        if way != "files":
            draw(tag("small.after", with_code(words)) for words in caveats(context))
    with right:
        draw(senders(seen, now))


def _show_diagnosis(visit: Visit) -> None:
    found = visit.cached("diagnosis", lambda: diagnose(visit.traffic))
    draw(
        _top(visit, found.headline, problems(visit.context.health())),
        map(problem_notice, found.problems),
        tag("small.after", with_code("`tailgate doctor` says the same in a terminal.")),
    )


def _show_health(visit: Visit) -> None:
    health = visit.context.health()
    found = problems(health)
    watch = "To watch it from outside, get `/healthz` or `/metrics` from this address. "
    query = link(visit.url.to("sql", q="FROM health"), "Query it")
    draw(
        _top(visit, health_headline(found), found),
        health_report(health, found),
        tag("small.after", with_code(watch), query),
    )

"""One action: its verdicts, where its time goes, and what that depends on."""

import streamlit as st

from tailgate_analysis.explain import action_summary, has_turns
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import show_value
from tailgate_analysis.verdicts import action_status
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Html, heading, link, notice, tag
from tailgate_dashboard.pages.action.agent import show_agent
from tailgate_dashboard.pages.action.distribution import show_distribution
from tailgate_dashboard.pages.action.error_budget import show_error_budget
from tailgate_dashboard.pages.action.load import show_load
from tailgate_dashboard.pages.action.model import show_model
from tailgate_dashboard.pages.action.overview import show_overview
from tailgate_dashboard.pages.action.split import show_split
from tailgate_dashboard.pages.longer_window import offer_longer_window
from tailgate_dashboard.shell import ActionVisit, Visit, controls, draw, draw_nearest, draw_title

_VIEWS = {
    "": ("Overview", show_overview),
    "distribution": ("Distribution", show_distribution),
    "model": ("Model and caches", show_model),
    "agent": ("Turns and tools", show_agent),
    "load": ("Load and cold starts", show_load),
    "budget": ("Error budget", show_error_budget),
    "split": ("Split", show_split),
}


def show(visit: Visit) -> None:
    url = visit.url
    names = [each.action for each in visit.snapshot.ranking()]
    if not names:
        draw_title(visit, "No actions to show")
        return
    action = visit.pinned("action", names[0])
    judged = action_status(visit.traffic, action)
    with st.container(horizontal=True):
        draw_title(visit, action, ui.action_chip(judged), action=action)
        controls.action(names, action, clears=["by"])
    if action not in names:
        draw_nearest(url, action, names)
        return

    visit = ActionVisit(visit.context, url, visit.snapshot, action)
    if not (summary := visit.sections.figures()):
        draw(visit.sections.budgets().text())
        return
    current = url.one_of("tab", _VIEWS)
    titles = {name: title for name, (title, _) in _VIEWS.items()}
    if current != "agent" and not visit.cached("turns", lambda: has_turns(visit.traffic, action)):
        del titles["agent"]
    cards = ui.finding_cards(visit.findings, visit.palette, url.to_finding)
    tabs = ui.tabs(titles, current, lambda tab: url.but(action=action, tab=tab))
    draw(visit.search_note(), cards, offer_longer_window(visit, action), summary, tabs)
    with st.container(key=f"view-{current}"):
        _VIEWS[current][1](visit)

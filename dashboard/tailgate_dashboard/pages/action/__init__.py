"""One action: its verdicts, where its time goes, and what that depends on."""

import streamlit as st

from tailgate_analysis.explain import action_summary
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import nearest_name, show_value
from tailgate_analysis.verdicts import action_status
from tailgate_dashboard import controls
from tailgate_dashboard.drawing.budget_tables import own_budgets
from tailgate_dashboard.drawing.findings import finding_cards
from tailgate_dashboard.drawing.markup import Html, figures, heading, link, notice, tag
from tailgate_dashboard.drawing.verdicts import standing_chip
from tailgate_dashboard.pages.action import distribution, load, model, overview, split
from tailgate_dashboard.pages.action.view import View
from tailgate_dashboard.visit import Visit, draw, draw_title

_VIEWS = {
    "": ("Overview", overview.show),
    "distribution": ("Distribution", distribution.show),
    "model": ("Model and caches", model.show),
    "load": ("Load and cold starts", load.show),
    "split": ("Split", split.show),
}
_SHARES = {
    "error": "Errors",
    "cancelled": "Cancelled",
    "cold": "Cold",
    "abandon": "Would have left",
}
_FEWEST_FOR_TAILS = 100


def show(visit: Visit) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    names = [each.action for each in snapshot.standings()]
    if not names:
        draw_title(visit, "No actions to show")
        return
    action = place["action"] or names[0]
    judged = action_status(traffic, action)
    with st.container(horizontal=True):
        draw_title(visit, action, standing_chip(judged), action=action)
        choices = {name: name for name in names}
        controls.choice("Action", "action", choices, width=260, current=action, clears=["by"])
    if action not in names:
        nearest = nearest_name(action, names) or names[0]
        other = link(place.but(action=nearest), nearest)
        draw(notice("No request in this selection has that action. The nearest is", other))
        return

    view = View(visit, action)
    if not (summary := view.drawn(_summary)):
        draw([heading("Budgets"), own_budgets(judged.own)] if judged.own else None)
        return
    current = place.one_of("tab", _VIEWS)
    links = (
        tag(
            "a",
            title,
            href=place.but(action=action, tab=name),
            aria_current="true" if name == current else None,
            data_stay="",
        )
        for name, (title, _) in _VIEWS.items()
    )
    draw(view.drawn(_regressions), summary, tag("div.tabs", links))
    with st.container(key=f"view-{current}"):
        _VIEWS[current][1](view)


def _regressions(view: View) -> Html:
    own = [finding for finding in view.visit.snapshot.findings if finding.action == view.action]
    return finding_cards(own, view.palette, lambda f: view.place.to("regressions", finding=f.id))


def _summary(view: View) -> Html:
    actions = view.found("summary", lambda: action_summary(view.traffic, [view.action]))
    for row in actions.rows(named=True):
        count = row["requests"]
        thin = "With so few requests, the higher percentiles are just the slowest ones. "
        return tag(
            "div",
            figures(
                [
                    ("Requests", link(view.requests(None), f"{count:,} →")),
                    *((f"p{p:g}", show_value(row[f"p{p:g}_ms"])) for p in HEADLINE_PERCENTILES),
                    *(
                        (label, show_value(round(share, 4), "rate"))
                        for name, label in _SHARES.items()
                        if (share := row[f"{name}_rate"]) is not None
                    ),
                ]
            ),
            notice(thin + "Widen the window or send more.") if count < _FEWEST_FOR_TAILS else None,
        )
    return Html()

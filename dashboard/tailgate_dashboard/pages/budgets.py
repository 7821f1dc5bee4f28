"""The first screen: every action against its budgets, worst first."""

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.proposal import proposal_text, propose
from tailgate_analysis.standings import headline, standings
from tailgate_dashboard.drawing.board import board
from tailgate_dashboard.drawing.markup import heading, link, notice, table, tag
from tailgate_dashboard.drawing.verdicts import BAR_KEY
from tailgate_dashboard.visit import Visit, draw, draw_title

_ACTIONS_AT_FIRST = 25


def show(visit: Visit) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    ranked = snapshot.keep("standings", lambda: standings(traffic))
    draw_title(visit, headline(ranked) if traffic.scope.requests else "No requests to show")
    if not traffic.scope.requests:
        _show_ways_in(visit)
    elif not traffic.budgets.lines:
        _offer_budgets(visit)
    if not ranked:
        return

    shown = ranked if place["actions"] == "all" else ranked[:_ACTIONS_AT_FIRST]
    rows = snapshot.keep(
        ("board", place.but()),
        lambda: board(traffic, shown, snapshot.palette, lambda a: place.to("action", action=a)),
    )
    more = tag(
        "a", f"Show all {len(ranked):,} actions", href=place.but(actions="all"), data_stay=""
    )
    draw(
        rows,
        tag("div.aside", more) if len(shown) < len(ranked) else None,
        tag("div.aside.muted", BAR_KEY) if traffic.budgets.lines else None,
    )


def _show_ways_in(visit: Visit) -> None:
    context = visit.context
    ways = {
        "OpenTelemetry over HTTP": context.otlp_http_url,
        "OpenTelemetry over gRPC": context.otlp_grpc_address,
        "Trace files": "tailgate import FILE",
        "A sample application": "tailgate demo",
    }
    rows = ([name, tag("code", how)] for name, how in ways.items())
    draw(
        heading("Send it traces", "They appear here within seconds."),
        table({"From": "plain", "Send to, or run": "plain"}, rows),
        tag("div.aside", link("./", "Clear the filters")) if visit.place.parameters else None,
    )


def _offer_budgets(visit: Visit) -> None:
    traffic = visit.snapshot.traffic
    words = "There are no budgets yet. `tailgate init` proposes them from this traffic."
    draw(notice(words, kind="offer"))
    offer = st.expander("See the proposal", key="proposal", on_change="rerun")
    if not offer.open:
        return
    with offer:
        try:
            text = visit.snapshot.keep("proposal", lambda: proposal_text(traffic, propose(traffic)))
        except TailgateError as error:
            draw(notice(f"Not yet: {error}"))
            return
        st.download_button("Download budgets.toml", text, "budgets.toml", on_click="ignore")
        path = tag("code", str(visit.context.budgets_file.path))
        draw("Save it as ", path, " and this page follows at once.")
        st.code(text, "toml", height=320)

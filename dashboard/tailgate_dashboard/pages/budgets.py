"""The first screen: what broke, then every action against its budgets, worst first."""

from tailgate_analysis.change import Finding, example_of
from tailgate_analysis.verdicts import ActionStatus, headline
from tailgate_dashboard.drawing.board import board
from tailgate_dashboard.drawing.findings import finding_cards
from tailgate_dashboard.drawing.markup import Html, heading, link, notice, table, tag
from tailgate_dashboard.drawing.verdicts import BAR_KEY
from tailgate_dashboard.report_download import offer_report
from tailgate_dashboard.visit import Visit, draw, draw_title

_ACTIONS_AT_FIRST = 25


def show(visit: Visit) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    ranked = snapshot.standings()
    rows = snapshot.keep(("board", place.but()), lambda: _board(visit, ranked))
    draw_title(visit, headline(ranked) if traffic.scope.requests else "No requests to show")
    offer_report(visit)
    if not traffic.scope.requests:
        _show_ways_in(visit)
    elif not traffic.budgets.lines:
        words = "There are no budgets yet. `tailgate init` proposes them from this traffic."
        draw(notice(words, link(place.to("setup", view="budgets"), "Try a proposal"), kind="offer"))
    if ranked:
        draw(snapshot.keep(("cards", place.but()), lambda: _cards(visit)), rows)


def _cards(visit: Visit) -> Html:
    place, snapshot = visit.place, visit.snapshot

    def example(finding: Finding) -> str | None:
        row = example_of(snapshot.traffic, finding)
        ids = row and {"trace": row["trace_id"], "span": row["span_id"]}
        return place.to("requests", action=finding.action, **ids) if ids else None

    def proof(finding: Finding) -> str:
        return place.to("regressions", finding=finding.id)

    return finding_cards(snapshot.findings, snapshot.palette, proof, example)


def _board(visit: Visit, ranked: list[ActionStatus]) -> Html:
    place, traffic = visit.place, visit.snapshot.traffic
    shown = ranked if place["actions"] == "all" else ranked[:_ACTIONS_AT_FIRST]
    more = tag(
        "a", f"Show all {len(ranked):,} actions", href=place.but(actions="all"), data_stay=""
    )
    return tag(
        "div",
        board(traffic, shown, visit.snapshot.palette, lambda a: place.to("action", action=a)),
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
    clear = link("./", "Clear the filters") if visit.place.parameters else None
    draw(
        heading("Send it traces", "They appear here within seconds."),
        table({"From": "plain", "Send to, or run": "plain"}, rows),
        tag("div.aside", link("./setup", "What to paste into an application"), clear),
    )

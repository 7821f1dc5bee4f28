"""The first screen: what broke, then every action against its budgets, worst first."""

from tailgate_analysis.change import Finding, example_of
from tailgate_analysis.explain import ACTION_ORDERS, action_summary, in_order
from tailgate_analysis.selection import REAL_TRAFFIC, outside_window
from tailgate_analysis.text import show_value
from tailgate_analysis.verdicts import ActionStatus, headline
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Html, heading, link, notice, tag
from tailgate_dashboard.pages.longer_window import offer_longer_window
from tailgate_dashboard.shell import Visit, draw, draw_title, offer_report

_ACTIONS_AT_FIRST = 25
_MOST_OFFERS = 3
_IN_SIGHT = 3  # rows


def show(visit: Visit) -> None:
    url, traffic = visit.url, visit.traffic
    ranked = visit.snapshot.ranking()
    rows = visit.cached(("board", url.but()), lambda: _board(visit, ranked))
    draw_title(visit, headline(ranked) if traffic.scope.requests else "No requests to show")
    offer_report(visit)
    if beyond := _beyond(visit):
        draw(beyond)
    if not traffic.scope.requests:
        if traffic.reader.count(REAL_TRAFFIC):
            draw(tag("div.aside", link("./", "Clear the filters"), link("./?last=all", "All data")))
        else:
            _show_ways_in(visit)
    elif not traffic.budgets.lines:
        words = "There are no budgets yet. `tailgate init` proposes them from this traffic."
        draw(notice(words, link(url.to("setup", view="budgets"), "Try a proposal"), kind="offer"))
    if ranked:
        unclear = [each.action for each in ranked if each.verdict == "unclear"][:_MOST_OFFERS]
        offers = [offer_longer_window(visit, name) for name in unclear]
        draw(visit.search_note(), visit.rendered(_cards), offers, rows)


def _cards(visit: Visit) -> Html:
    def example(finding: Finding) -> str | None:
        request = example_of(visit.traffic, finding)
        return visit.url.to_request(finding.action, request) if request else None

    findings = visit.snapshot.findings_so_far
    return ui.finding_cards(findings, visit.palette, visit.url.to_finding, example)


def _board(visit: Visit, ranked: list[ActionStatus]) -> Html:
    url, traffic = visit.url, visit.traffic
    order = url.one_of("sort", dict.fromkeys(ACTION_ORDERS))
    ranked = visit.cached(("in order", order), lambda: in_order(traffic, ranked, order))
    shown = ranked if url["actions"] == "all" else ranked[:_ACTIONS_AT_FIRST]

    def sorting(title: str, by: str) -> Html:
        current = "true" if by == order else None
        href, words = url.but(sort=by), f"Sort: {by}"
        return tag("a", title, href=href, title=words, aria_current=current, data_stay="")

    more = link(url.but(actions="all"), f"Show all {len(ranked):,} actions", stay=True)
    return tag(
        "div",
        _slowest_unjudged(visit, ranked) if order == "worst" else None,
        ui.board(traffic, shown, visit.palette, lambda a: url.to("action", action=a), sorting),
        tag("div.aside", more) if len(shown) < len(ranked) else None,
        ui.footnote(ui.BAR_KEY) if traffic.budgets.lines else None,
    )


def _slowest_unjudged(visit: Visit, ranked: list[ActionStatus]) -> Html | None:
    """It is listed below every action that has a budget, where it would go unseen."""
    place = next((n for n, each in enumerate(ranked) if not each.verdict), 0)
    if place < _IN_SIGHT:
        return None
    for row in action_summary(visit.traffic, [ranked[place].action]).rows(named=True):
        name = link(visit.url.to("action", action=row["action"]), row["action"])
        took = f", with a p95 of {show_value(row['p95_ms'])}."
        return tag("p.answer", "The slowest action without a budget is ", name, took)
    return None


def _beyond(visit: Visit) -> Html | None:
    words = visit.cached("outside", lambda: outside_window(visit.traffic))
    everything = visit.url.but(last="all", since=None, until=None, wider=None)
    return ui.footnote(words, link(everything, "Show all data")) if words else None


def _show_ways_in(visit: Visit) -> None:
    context = visit.context
    ways = {
        "OpenTelemetry over HTTP": context.otlp_http_url,
        "OpenTelemetry over gRPC": context.otlp_grpc_address,
        "Trace files": "tailgate import FILE",
        "A sample application": "tailgate demo",
    }
    clear = link("./", "Clear the filters") if visit.url.parameters else None
    draw(
        heading("Send it traces", "They appear here within seconds."),
        ui.commands("From", "Send to, or run", ways),
        tag("div.aside", link("./setup", "What to paste into an application"), clear),
    )

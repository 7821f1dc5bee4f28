"""A filtered list of requests, or the waterfall of the one that the URL names."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.profiles import stacks_of
from tailgate_analysis.text import counted, local, show_moment, show_value, shown_zone
from tailgate_analysis.traces import (
    ORDERS,
    Listing,
    NoRequest,
    Request,
    Waterfall,
    count_requests,
    list_requests,
    neighbours,
    steps_of,
    viewer_link,
)
from tailgate_budgets import Budget
from tailgate_dashboard import ui
from tailgate_dashboard.markup import (
    Content,
    Html,
    heading,
    join,
    link,
    muted,
    notice,
    outside_link,
    tag,
)
from tailgate_dashboard.shell import Url, Visit, controls, draw, draw_title

_ROWS = 50
_MOST_SCORES = 12
_STATUSES = {
    "": "Any status",
    "ok": "No error",
    "error": "Failed",
    "cancelled": "Cancelled",
    "unfinished": "Unfinished",
}
_ORDERS = {order: f"{order.capitalize()} first" for order in ORDERS}
_SPANS = {"all": "All spans", "critical": "Critical path", "errors": "Errors"}
_KEY = "Solid is the critical path, a vertical line a budget. Open a row for its attributes."
_WHOLE_SESSION = "All its requests in order, whatever the window and the filters."

_BARE: dict[str, Any] = {"label_visibility": "collapsed"}
_MOST_TAGS = 16
_MOST_IN_TRACE = 30
_COLD = tag("span.chip.no_data", "cold start")


def show(visit: Visit) -> None:
    if visit.url["trace"]:
        _show_request(visit)
    else:
        _show_list(visit)


def _show_controls(visit: Visit) -> None:
    url, traffic = visit.url, visit.traffic
    draw_title(visit, "Requests")
    with st.container(horizontal=True):
        actions = traffic.action_names
        controls.choice(
            "Action", "action", actions, blank="All actions", width=230, clears=["page"]
        )
        order = url.one_of("order", _ORDERS)
        controls.choice("Order", "order", _ORDERS, width=150, current=order, clears=["page"])
        offer_narrowing()


def offer_narrowing() -> None:
    controls.choice("Status", "status", _STATUSES, width=150, clears=["page"])
    controls.text("At least", "over", "At least, such as 1.2s", ["page"], width=170, **_BARE)
    controls.text("At most", "under", "At most, such as 2s", ["page"], width=170, **_BARE)
    offer_trace()


def offer_trace() -> None:
    controls.text("Trace id", "trace", "Open a trace id", ["span", "frame"], width=240, **_BARE)


def _show_list(visit: Visit) -> None:
    url, traffic = visit.url, visit.traffic
    if session := url["session"]:
        draw(ui.page_title(f"Session {ui.cut(session, 100)}"), muted(_WHOLE_SESSION))
    else:
        _show_controls(visit)

    listing = listing_at(url)
    total = visit.cached(listing, lambda: count_requests(traffic, listing))
    if not total:
        if traffic.scope.requests:
            draw(notice("No request matches.", link(url.to("requests"), "List them all")))
        return
    typed = url["page"] or ""
    pages = -(-total // _ROWS)
    page = min(max(int(typed[:12]), 1), pages) if typed.isdecimal() else 1
    offset = (page - 1) * _ROWS
    rows = visit.cached((listing, page), lambda: list_requests(traffic, listing, _ROWS, offset))
    if not rows:
        draw(notice("These requests have just passed their retention. Reload the page."))
        return
    narrowing = {name: url[name] for name in ("action", "status", "over", "under")}
    is_one_action = not session and (listing.action or len(traffic.action_names) == 1)
    turns = _pager(
        url.but(page=str(page - 1)) if page > 1 else None,
        url.but(page=str(page + 1)) if page < pages else None,
        link(url.to("profile", **narrowing), "Their profile") if is_one_action else None,
    )
    bounds = {"at least": listing.at_least_ms, "at most": listing.at_most_ms}
    took = " and ".join(f"{words} {show_value(ms)}" for words, ms in bounds.items() if ms)
    extent = muted(
        f"{offset + 1:,} to {offset + len(rows):,} of {counted(total, 'request')}",
        took and f" that took {took}",
    )
    draw(tag("div.title", extent, turns))
    draw(_request_table(visit, rows))


def _show_request(visit: Visit) -> None:
    url = visit.url
    if not (waterfall := waterfall_at(visit)):
        return
    only = url.one_of("spans", _SPANS)
    draw(visit.rendered(_head, waterfall))
    if waterfall.bars:
        spans = counted(sum(bar.span is not None for bar in waterfall.bars), "span")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            draw(heading("Waterfall", f"{spans}. {_KEY}"))
            controls.switch("Spans", "spans", _SPANS, only)
    draw(visit.rendered(_body, waterfall, only))


def _head(visit: Visit, waterfall: Waterfall) -> Html:
    url, request, action = visit.url, waterfall.request, waterfall.request["action"]
    beside = neighbours(visit.traffic, listing_at(url), request)
    previous, following = (_href(url, other) if other else None for other in beside)
    session = request["session_id"]
    ways = join(
        link(url.to("requests", session=session), "Its session") if session else None,
        link(url.to("profile", trace=request["trace_id"], span=request["span_id"]), "Its profile"),
        link(url.but(trace=None, span=None, spans=None, stacks=None, frame=None), "The list"),
    )
    status = ui.status_chip(request["status"], request["rejected"])
    return join(
        ui.page_title(
            link(url.to("action", action=action), action),
            status if request["status"] != "ok" or request["rejected"] else None,
            ui.simulated_chip(request["simulated"]),
            _pager(previous, following, ways),
        ),
        started(visit, waterfall),
        _facts(request, waterfall.scores),
        _tags(waterfall.tags),
    )


def _body(visit: Visit, waterfall: Waterfall, only: str) -> Html:
    url, traffic, palette = visit.url, visit.traffic, visit.palette
    request = waterfall.request
    budgets = ui.duration_budgets(traffic, request["action"])
    steps, stacks = steps_of(traffic.source, request), stacks_of(waterfall)
    return join(
        ui.waterfall_chart(waterfall, budgets, palette, only)
        if waterfall.bars
        else notice("Its spans have passed their retention; its steps remain."),
        heading("Steps", "A budget limits a percentile, so some requests may exceed it."),
        _step_table(steps, budgets, palette, request["phase_source"] == "client"),
        [
            ui.stacks_heading(request["simulated"]),
            ui.sampled_stacks(stacks, url["stacks"], url["frame"], palette, url.but),
        ]
        if stacks.sampled
        else None,
    )


def waterfall_at(visit: Visit) -> Waterfall | None:
    """Where there is none, this says why, and offers to try another id."""
    url = visit.url
    ids = url["trace"] or "", url["span"]
    try:
        return visit.cached(("trace", ids), lambda: visit.context.connection.waterfall(*ids))
    except TailgateError as error:
        ways = [link(url.but(trace=None, span=None), "Back")]
        if isinstance(error, NoRequest):
            ways += [
                Html(" · "),
                link(url.to("sql", q=f"FROM trace('{error.trace_id}')"), "Its spans"),
            ]
        draw(notice(ui.as_sentence(str(error)), ways, kind="error"))
        offer_trace()
        return None


def started(visit: Visit, waterfall: Waterfall) -> Html:
    """When the request began, its trace, and the trace's other requests."""
    url, request, every = visit.url, waterfall.request, waterfall.in_trace
    elsewhere = viewer_link(visit.traffic.declarations, request)
    titles = {
        each["span_id"]: f"{ui.cut(each['action'], 60)} {show_value(each['duration_ms'])}"
        for place, each in enumerate(every)
        if place < _MOST_IN_TRACE or each is request
    }

    def href(span: str) -> str:
        return url.but(trace=request["trace_id"], span=span, frame=None, zoom=None)

    return join(
        muted(f"{show_moment(request['started_at'], '%F %T')} · trace {request['trace_id']}"),
        [muted(" · "), outside_link(elsewhere, "Open in your viewer ↗")] if elsewhere else None,
        [
            muted(f" · {counted(len(every), 'request')} in this trace"),
            ui.tabs(titles, request["span_id"], href, "tabs.wrapping"),
        ]
        if len(every) > 1
        else None,
    )


def listing_at(url: Url) -> Listing:
    if url["session"]:
        return Listing(order="oldest", session=url["session"])
    least, most = url.milliseconds("over"), url.milliseconds("under")
    return Listing(url["action"], url["status"], least, url.one_of("order", _ORDERS), most)


def _href(url: Url, request: Request) -> str:
    return url.but(trace=request["trace_id"], span=request["span_id"], frame=None)


def _pager(previous: str | None, following: str | None, before: Html | None = None) -> Html:
    turns = {"← Previous": previous, "Next →": following}
    links = (link(href, words) if href else muted(words) for words, href in turns.items())
    return tag("span.turn", before, links)


def _facts(request: Request, scores: dict[str, float]) -> Html:
    times = {"Duration": "duration_ms", "First token": "ttft_ms", "Per token": "time_per_token_ms"}
    counts = {"Tokens in": "input_tokens", "Tokens out": "output_tokens"}
    if request["model_calls"] > 1 or request["tool_calls"]:
        counts |= {"Turns": "model_calls", "Tool calls": "tool_calls"}
    facts: dict[str, Content] = {
        name: show_value(request[key]) for name, key in times.items() if request[key] is not None
    }
    facts["Paused"] = show_value(request["paused_ms"]) if request["paused_ms"] else None
    facts |= {name: f"{request[key]:,}" for name, key in counts.items() if request[key]}
    facts |= {key.capitalize(): request[key] for key in ("model", "service", "release")}
    facts["Start"] = "cold" if request["cold_start"] else None
    facts["Cascade"] = "escalated" if request["escalated"] else None
    for name, value in list(scores.items())[:_MOST_SCORES]:
        facts[f"Score: {ui.cut(name, 60)}"] = show_value(value, "score")
    return ui.figures(facts)


def _request_table(visit: Visit, requests: list[Request]) -> Html:
    longest = max(request["duration_ms"] for request in requests)

    def row(request: Request) -> ui.Cells:
        stacked, href = ui.request_parts(request, visit.palette), _href(visit.url, request)
        status = [
            ui.status_chip(request["status"], request["rejected"]),
            " ",
            _COLD if request["cold_start"] else None,
        ]
        began = link(href, f"{local(request['started_at']):%F %T}")
        elsewhere = outside_link(viewer_link(visit.traffic.declarations, request), "↗")
        return {
            f"Started ({shown_zone()})": ui.Cell("plain", [began, " ", elsewhere]),
            "Action": ui.name_cell(request["action"]),
            "Duration": tag("b", show_value(request["duration_ms"])),
            "Critical path": ui.Cell("wide", link(href, ui.stack(stacked, longest))),
            "Largest step": ui.Cell("name", ui.leading(stacked, 1)),
            "First token": show_value(request["ttft_ms"]),
            **(_counts(request) if visit.url["session"] else {}),
            "Release": ui.Cell("name", request["release"] or "–"),
            "Status": ui.Cell("plain", status),
        }

    return ui.table(map(row, requests))


def _counts(request: Request) -> dict[str, str]:
    counts = {"Turns": "model_calls", "Tool calls": "tool_calls", "Tokens in": "input_tokens"}
    return {name: f"{request[key]:,}" if request[key] else "–" for name, key in counts.items()}


def _tags(tags: Mapping[str, Any]) -> Html | None:
    chips = [
        tag(
            "span.clipped",
            muted(ui.cut(key, 100), " "),
            ui.cut(value, 100),
            title=ui.cut(value, 1000),
        )
        for key, value in list(tags.items())[:_MOST_TAGS]
    ]
    rest = len(tags) - len(chips)
    more = muted(f"and {rest:,} more in the waterfall's first row") if rest else None
    return tag("div.tags", chips, more) if chips else None


def _step_table(
    steps: pl.DataFrame, budgets: Mapping[str | None, Budget], palette: ui.Palette, estimated: bool
) -> Html:
    longest = max(steps["critical_ms"], default=0)

    def row(step: str, critical_ms: float, wall_ms: float, calls: int) -> ui.Cells:
        part = ui.Part(step, critical_ms, palette[step], estimated and step == "prefill")
        return {
            "Step": ui.Cell("name", palette.label(step, part.estimate)),
            "On the critical path": ui.Cell("wide", ui.stack([part], longest)),
            "Critical": tag("b", show_value(critical_ms)),
            "Wall time": show_value(wall_ms),
            "Calls": f"{calls:,}",
            "Budget": _against(budgets.get(step), wall_ms),
        }

    return ui.table(row(*each) for each in steps.rows())


def _against(budget: Budget | None, wall_ms: float) -> Html:
    if budget is None:
        return muted("–")
    over = wall_ms - budget.target
    excess = tag("span.ink.breach", f"{show_value(over)} over · ") if over > 0 else None
    return join(excess, muted(f"{budget.label} {show_value(budget.target)}"))

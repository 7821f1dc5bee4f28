"""A filtered list of requests, or the waterfall of the one that the URL names."""

from typing import Any

import streamlit as st

from tailgate_analysis.profiles import stacks_of
from tailgate_analysis.text import counted, show_value
from tailgate_analysis.traces import (
    ORDERS,
    Listing,
    Request,
    Waterfall,
    count_requests,
    list_requests,
    neighbours,
    steps_of,
)
from tailgate_budgets import Budget
from tailgate_dashboard import controls
from tailgate_dashboard.drawing.markup import Html, figures, heading, join, link, muted, notice, tag
from tailgate_dashboard.drawing.request_tables import request_steps, request_table, request_tags
from tailgate_dashboard.drawing.sampled import sampled_stacks, stacks_heading
from tailgate_dashboard.drawing.waterfall import cut, status_chip, waterfall_chart
from tailgate_dashboard.place import Place
from tailgate_dashboard.visit import Visit, draw, draw_title, simulated_chip

_ROWS = 50
_MOST_SCORES = 12
_STATUSES = {"": "Any status", "ok": "Succeeded", "error": "Failed", "cancelled": "Cancelled"}
_ORDERS = {order: f"{order.capitalize()} first" for order in ORDERS}
_SPANS = {"all": "All spans", "critical": "Critical path", "errors": "Errors"}
_KEY = "Solid is the critical path, an upright a budget. Open a row for its attributes."


def show(visit: Visit) -> None:
    if visit.place["trace"]:
        _show_request(visit)
    else:
        _show_list(visit)


def _show_list(visit: Visit) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    draw_title(visit, "Requests")
    with st.container(horizontal=True):
        actions = {"": "All actions"} | {name: name for name in traffic.action_names}
        bare: dict[str, Any] = {"label_visibility": "collapsed"}
        controls.choice("Action", "action", actions, width=230, clears=["page"])
        controls.choice("Status", "status", _STATUSES, width=150, clears=["page"])
        order = place.one_of("order", _ORDERS)
        controls.choice("Order", "order", _ORDERS, width=150, current=order, clears=["page"])
        controls.text("At least", "over", "At least, such as 1.2s", ["page"], width=170, **bare)
        controls.text("At most", "under", "At most, such as 2s", ["page"], width=170, **bare)
        controls.text("Trace id", "trace", "Open a trace id", width=240, **bare)

    listing = listing_at(place)
    total = snapshot.keep(listing, lambda: count_requests(traffic, listing))
    if not total:
        if traffic.scope.requests:
            draw(notice("No request matches.", link(place.to("requests"), "List them all")))
        return
    typed = place["page"] or ""
    pages = -(-total // _ROWS)
    page = min(max(int(typed[:12]), 1), pages) if typed.isdecimal() else 1
    offset = (page - 1) * _ROWS
    rows = snapshot.keep((listing, page), lambda: list_requests(traffic, listing, _ROWS, offset))
    if not rows:
        draw(notice("These requests have just passed their retention. Reload the page."))
        return
    narrowing = {name: place[name] for name in ("action", "status", "over", "under")}
    is_one_action = listing.action or len(traffic.action_names) == 1
    turns = _turns(
        place.but(page=str(page - 1)) if page > 1 else None,
        place.but(page=str(page + 1)) if page < pages else None,
        link(place.to("profile", **narrowing), "Their profile") if is_one_action else None,
    )
    bounds = {"at least": listing.at_least_ms, "at most": listing.at_most_ms}
    took = " and ".join(f"{words} {show_value(ms)}" for words, ms in bounds.items() if ms)
    extent = muted(
        f"{offset + 1:,} to {offset + len(rows):,} of {counted(total, 'request')}",
        took and f" that took {took}",
    )
    draw(tag("div.title", extent, turns))
    draw(request_table(rows, snapshot.palette, lambda request: _href(place, request)))


def _show_request(visit: Visit) -> None:
    place, snapshot = visit.place, visit.snapshot
    waterfall = waterfall_at(visit)
    only = place.one_of("spans", _SPANS)
    head, body = snapshot.keep(
        ("request", place.but()), lambda: (_head(visit, waterfall), _body(visit, waterfall, only))
    )
    draw(head)
    if waterfall.bars:
        spans = counted(sum(bar.span is not None for bar in waterfall.bars), "span")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            draw(heading("Waterfall", f"{spans}. {_KEY}"))
            controls.switch("Spans", "spans", _SPANS, only)
    draw(body)


def _head(visit: Visit, waterfall: Waterfall) -> Html:
    place, request, action = visit.place, waterfall.request, waterfall.request["action"]
    beside = neighbours(visit.snapshot.traffic, listing_at(place), request)
    previous, following = (_href(place, other) if other else None for other in beside)
    ways = join(
        link(
            place.to("profile", trace=request["trace_id"], span=request["span_id"]), "Its profile"
        ),
        link(place.but(trace=None, span=None, spans=None, stacks=None, frame=None), "The list"),
    )
    return join(
        tag(
            "div.title",
            tag("h1", link(place.to("action", action=action), action)),
            status_chip(request["status"]) if request["status"] != "ok" else None,
            simulated_chip(request["simulated"]),
            _turns(previous, following, ways),
        ),
        muted(f"{request['started_at']:%Y-%m-%d %H:%M:%S} UTC · trace {request['trace_id']}"),
        _facts(request, waterfall.scores),
        request_tags(waterfall.tags),
    )


def _body(visit: Visit, waterfall: Waterfall, only: str) -> Html:
    place, traffic, palette = visit.place, visit.snapshot.traffic, visit.snapshot.palette
    request = waterfall.request
    budgets: dict[str | None, Budget] = {}
    for line in traffic.budgets.of(request["action"]):
        if line.metric == "duration":
            budgets.setdefault(line.step, line)
    steps, stacks = steps_of(traffic.source, request), stacks_of(waterfall)
    return join(
        waterfall_chart(waterfall, budgets, palette, only)
        if waterfall.bars
        else notice("Its spans have passed their retention; its steps remain."),
        heading("Steps", "A budget limits a percentile, so some requests may exceed it."),
        request_steps(steps, budgets, palette, request["phase_source"] == "client"),
        [
            stacks_heading(request["simulated"]),
            sampled_stacks(stacks, place["stacks"], place["frame"], palette, place.but),
        ]
        if stacks.sampled
        else None,
    )


def waterfall_at(visit: Visit) -> Waterfall:
    ids = visit.place["trace"] or "", visit.place["span"]
    return visit.snapshot.keep(("trace", ids), lambda: visit.context.connection.waterfall(*ids))


def listing_at(place: Place) -> Listing:
    least, most = place.milliseconds("over"), place.milliseconds("under")
    return Listing(place["action"], place["status"], least, place.one_of("order", _ORDERS), most)


def _href(place: Place, request: Request) -> str:
    return place.but(trace=request["trace_id"], span=request["span_id"], frame=None)


def _turns(previous: str | None, following: str | None, before: Html | None = None) -> Html:
    turns = {"← Previous": previous, "Next →": following}
    links = (link(href, words) if href else muted(words) for words, href in turns.items())
    return tag("span.turn", before, links)


def _facts(request: Request, scores: dict[str, float]) -> Html:
    times = {"Duration": "duration_ms", "First token": "ttft_ms", "Per token": "time_per_token_ms"}
    counts = {"Tokens in": "input_tokens", "Tokens out": "output_tokens"}
    return figures(
        [
            *(
                (name, show_value(ms))
                for name, key in times.items()
                if (ms := request[key]) is not None
            ),
            *((name, request[key] and f"{request[key]:,}") for name, key in counts.items()),
            *((key.capitalize(), request[key]) for key in ("model", "service", "release")),
            ("Start", "cold" if request["cold_start"] else None),
            ("Cascade", "escalated" if request["escalated"] else None),
            *(
                (f"Score: {cut(name, 60)}", show_value(value, "score"))
                for name, value in list(scores.items())[:_MOST_SCORES]
            ),
        ]
    )

"""A filtered list of requests, or the waterfall of the one that the URL names."""

from typing import Any

import streamlit as st

from tailgate_analysis import request_lists
from tailgate_analysis.request_lists import Listing, Request
from tailgate_analysis.wording import counted, show_value
from tailgate_budgets import Budget
from tailgate_dashboard import controls
from tailgate_dashboard.drawing.markup import Html, figures, heading, link, muted, notice, tag
from tailgate_dashboard.drawing.request_tables import request_steps, request_table
from tailgate_dashboard.drawing.waterfall import status_chip, waterfall_chart
from tailgate_dashboard.place import Place
from tailgate_dashboard.visit import Visit, draw, draw_title, simulated_chip

_ROWS = 50
_STATUSES = {"": "Any status", "ok": "Succeeded", "error": "Failed", "cancelled": "Cancelled"}
_ORDERS = {order: f"{order.capitalize()} first" for order in request_lists.ORDERS}
_SPANS = {"all": "All spans", "critical": "Critical path", "errors": "Errors"}
_KEY = "Solid is the critical path, an upright a budget. Open a row for its attributes."


def show(visit: Visit) -> None:
    if trace_id := visit.place["trace"]:
        _show_request(visit, trace_id)
    else:
        _show_list(visit)


def _show_list(visit: Visit) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    draw_title(visit, "Requests")
    with st.container(horizontal=True):
        actions = {"": "All actions"} | {name: name for name in traffic.action_names}
        bare: dict[str, Any] = {"label_visibility": "collapsed"}
        controls.choice("Action", "action", actions, width=260, clears=["page"])
        controls.choice("Status", "status", _STATUSES, width=150, clears=["page"])
        order = place.one_of("order", _ORDERS)
        controls.choice("Order", "order", _ORDERS, width=150, current=order, clears=["page"])
        controls.text("At least", "over", "At least, such as 1.2s", ["page"], width=180, **bare)
        controls.text("Trace id", "trace", "Open a trace id", width=280, **bare)

    listing = _listing(place)
    total = snapshot.keep(listing, lambda: request_lists.count_requests(traffic, listing))
    if not total:
        if traffic.scope.requests:
            draw(notice("No request matches.", link(place.to("requests"), "List them all")))
        return
    typed = place["page"] or ""
    pages = -(-total // _ROWS)
    page = min(max(int(typed[:12]), 1), pages) if typed.isdecimal() else 1
    offset = (page - 1) * _ROWS
    rows = snapshot.keep(
        (listing, page), lambda: request_lists.list_requests(traffic, listing, _ROWS, offset)
    )
    if not rows:
        draw(notice("These requests have just passed their retention. Reload the page."))
        return
    turns = _turns(
        place.but(page=str(page - 1)) if page > 1 else None,
        place.but(page=str(page + 1)) if page < pages else None,
    )
    extent = muted(f"{offset + 1:,} to {offset + len(rows):,} of {counted(total, 'request')}")
    draw(tag("div.title", extent, turns))
    draw(request_table(rows, snapshot.palette, lambda request: _href(place, request)))


def _show_request(visit: Visit, trace_id: str) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    waterfall = visit.context.connection.waterfall(trace_id, place["span"])
    request, action = waterfall.request, waterfall.request["action"]
    beside = request_lists.neighbours(traffic, _listing(place), request)
    previous, following = (_href(place, other) if other else None for other in beside)
    draw(
        tag(
            "div.title",
            tag("h1", link(place.to("action", action=action), action)),
            status_chip(request["status"]) if request["status"] != "ok" else None,
            simulated_chip(request["simulated"]),
            _turns(
                previous,
                following,
                link(place.but(trace=None, span=None, spans=None), "The list"),
            ),
        ),
        muted(f"{request['started_at']:%Y-%m-%d %H:%M:%S} UTC · trace {request['trace_id']}"),
        _facts(request),
    )

    budgets: dict[str | None, Budget] = {}
    for line in traffic.budgets.of(action):
        if line.metric == "duration":
            budgets.setdefault(line.step, line)
    if waterfall.bars:
        only = place.one_of("spans", _SPANS)
        spans = counted(sum(bar.span is not None for bar in waterfall.bars), "span")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            draw(heading("Waterfall", f"{spans}. {_KEY}"))
            controls.switch("Spans", "spans", _SPANS, only)
        draw(waterfall_chart(waterfall, budgets, snapshot.palette, only))
    else:
        draw(notice("Its spans have passed their retention; its steps remain."))

    steps = request_lists.steps_of(traffic.source, request)
    draw(
        heading("Steps", "A budget limits a percentile, so some requests may exceed it."),
        request_steps(steps, budgets, snapshot.palette, request["phase_source"] == "client"),
    )


def _listing(place: Place) -> Listing:
    order = place.one_of("order", _ORDERS)
    return Listing(place["action"], place["status"], place.milliseconds("over"), order)


def _href(place: Place, request: Request) -> str:
    return place.but(trace=request["trace_id"], span=request["span_id"])


def _turns(previous: str | None, following: str | None, before: Html | None = None) -> Html:
    turns = {"← Previous": previous, "Next →": following}
    links = (link(href, words) if href else muted(words) for words, href in turns.items())
    return tag("span.turn", before, links)


def _facts(request: Request) -> Html:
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
        ]
    )

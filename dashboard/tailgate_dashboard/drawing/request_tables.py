"""A list of requests, and the steps of one."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from tailgate_analysis.text import show_value
from tailgate_analysis.traces import Request
from tailgate_budgets import Budget
from tailgate_dashboard.drawing.breakdown import Part, leading, parts, stack
from tailgate_dashboard.drawing.colours import Palette
from tailgate_dashboard.drawing.markup import Content, Html, join, link, muted, table, tag
from tailgate_dashboard.drawing.waterfall import cut, status_chip

_MOST_TAGS = 16
_COLD = tag("span.chip.no_data", "cold start")


def request_table(
    requests: list[Request], palette: Palette, href: Callable[[Request], str]
) -> Html:
    columns = {"Started (UTC)": "plain", "Action": "name", "Duration": "number"}
    columns |= {"Critical path": "wide", "Largest step": "name", "First token": "number"}
    columns |= {"Release": "name", "Status": "plain"}
    longest = max(request["duration_ms"] for request in requests)
    rows = []
    for request in requests:
        stacked = parts(request["steps"], palette, request["phase_source"] == "client")
        rows.append(
            [
                link(href(request), f"{request['started_at']:%Y-%m-%d %H:%M:%S}"),
                tag("span", request["action"], title=request["action"]),
                tag("b", show_value(request["duration_ms"])),
                link(href(request), stack(stacked, longest)),
                leading(stacked, 1),
                show_value(request["ttft_ms"]),
                request["release"] or "–",
                [status_chip(request["status"]), " ", _COLD if request["cold_start"] else None],
            ]
        )
    return table(columns, rows)


def request_tags(tags: Mapping[str, Any]) -> Html | None:
    chips = [
        tag("span.clipped", muted(cut(key, 100), " "), cut(value, 100), title=cut(value, 1000))
        for key, value in list(tags.items())[:_MOST_TAGS]
    ]
    rest = len(tags) - len(chips)
    more = muted(f"and {rest:,} more in the waterfall's first row") if rest else None
    return tag("div.tags", chips, more) if chips else None


def request_steps(
    steps: pl.DataFrame, budgets: Mapping[str | None, Budget], palette: Palette, estimated: bool
) -> Html:
    columns = {"Step": "name", "On the critical path": "wide", "Critical": "number"}
    columns |= {"Wall time": "number", "Calls": "number", "Budget": "number"}
    longest = max(steps["critical_ms"], default=0)
    rows: list[list[Content]] = []
    for step, critical_ms, wall_ms, calls in steps.rows():
        part = Part(step, critical_ms, palette[step], estimated and step == "prefill")
        rows.append(
            [
                palette.label(step, part.estimate),
                stack([part], longest),
                tag("b", show_value(critical_ms)),
                show_value(wall_ms),
                f"{calls:,}",
                _against(budgets.get(step), wall_ms),
            ]
        )
    return table(columns, rows)


def _against(budget: Budget | None, wall_ms: float) -> Html:
    if budget is None:
        return muted("–")
    over = wall_ms - budget.target
    excess = tag("span.ink.breach", f"{show_value(over)} over · ") if over > 0 else None
    return join(excess, muted(f"{budget.label} {show_value(budget.target)}"))

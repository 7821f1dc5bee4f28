"""Every action against its budgets, a row each."""

import re
from collections.abc import Callable

from tailgate_analysis.explain import Series, action_summary, breakdown, over_time
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted, show_moment, show_value
from tailgate_analysis.verdicts import ActionStatus, Status
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.markup import Content, Html, join, link, muted, tag
from tailgate_dashboard.ui.bars import percent
from tailgate_dashboard.ui.blocks import footnote, show_fraction, show_width
from tailgate_dashboard.ui.breakdown import leading, parts_at, stack
from tailgate_dashboard.ui.steps import Palette
from tailgate_dashboard.ui.verdicts import (
    action_chip,
    against_ceiling,
    bar_title,
    budget_bar,
    headroom_text,
    remark,
    verdict_mark,
)

_TREND_BUCKETS = 30
_MOST_STEPS_NAMED = 4


def board(
    traffic: Traffic,
    ranking: list[ActionStatus],
    palette: Palette,
    href: Callable[[str], str | None] = lambda action: None,
    sorting: Callable[[str, str], Content] = lambda title, order: title,
) -> Html:
    """`sorting` may make a column's title a link to that order."""
    judged = any(ranked.own for ranked in ranking)
    against = bar_title(status for ranked in ranking for status in ranked.own)
    titles: list[Content] = ["", sorting("Steps", "slowest")]
    if judged:
        titles = ["", against, sorting("Observed", "slowest"), sorting("Headroom", "worst")]
    head = tag(
        "div.board-row.head",
        tag("span", sorting("Action", "name")),
        tag("div.line", (tag("span", title) for title in titles)),
        tag("span", "Trend"),
        tag("span.number", sorting("Requests", "requests")),
        tag("span.number", sorting("Errors", "errors")),
    )
    rows = (_row(traffic, ranked, palette, href(ranked.action)) for ranked in ranking)
    return tag("div.board" if judged else "div.board.unjudged", head, rows)


def _trend(series: Series, rank: float, ceiling: float | None) -> Html:
    """A column for each interval; those that rise through the dashed ceiling are marked."""
    values = series.values[rank]
    top = max(*(value or 0 for value in values), ceiling or 0, 1e-9)
    columns = [
        tag(
            "i.over" if ceiling and value and value > ceiling else "i",
            style=f"height:{percent((value or 0) / top)}",
            title=f"{show_moment(start)}: {show_value(value)}, {counted(count, 'request')}",
        )
        for start, value, count in zip(series.starts, values, series.requests, strict=True)
    ]
    line = tag("u", style=f"bottom:{percent(ceiling / top)}") if ceiling else None
    caption = tag("small", f"{percentile_key(rank)} per {show_width(series.width)}")
    return join(tag("div.trend", columns, line), caption)


def _row(traffic: Traffic, ranked: ActionStatus, palette: Palette, href: str | None) -> Html:
    action = ranked.action
    rank = traffic.budgets.main_percentile(action)
    name = tag("div.action", link(href, _breakable(action)), action_chip(ranked), title=action)
    lines = [_line(status) for status in ranked.own]
    remarks = _remarks(ranked)
    traffic_cells = []
    stacked = parts_at(breakdown(traffic, action, [rank]), palette)
    for summary in action_summary(traffic, [action]).rows(named=True):
        if ranked.own:
            where = tag(
                "div.aside", muted(f"Most time at {percentile_key(rank)}"), leading(stacked)
            )
            lines += [_steps_over(ranked, palette) or (where if stacked else Html())]
        else:
            total = tag("b", show_value(summary[f"{percentile_key(rank)}_ms"]))
            lines += [
                tag("div.line.free", tag("span", percentile_key(rank)), stack(stacked), total),
                tag("div.aside", leading(stacked)),
                _steps_over(ranked, palette) or Html(),
            ]
        ceilings = traffic.budgets.ceilings(action)
        series = over_time(traffic, action, [rank], buckets=_TREND_BUCKETS)
        traffic_cells = [
            tag("div", _trend(series, rank, ceilings.get(rank))),
            tag("span.number", f"{summary['requests']:,}"),
            tag("span.number", show_fraction(summary["error_rate"])),
        ]
    kind = f"div.board-row.{ranked.verdict or 'no_data'}"
    return tag(kind, name, tag("div", lines, remarks), traffic_cells)


def _line(status: Status) -> Html:
    label = status.budget.label
    return tag(
        "div.line",
        tag("span", verdict_mark(status), label, title=label),
        budget_bar(status),
        tag("span", against_ceiling(status)),
        tag("span", headroom_text(status)),
    )


def _remarks(ranked: ActionStatus) -> list[Html]:
    lines = [
        footnote(f"{status.budget.label}: {text}")
        for status in ranked.own or ranked.steps[:1]
        if (text := remark(status))
    ]
    if len(lines) < 3:
        return lines
    more = tag("summary.aside", counted(len(lines) - 1, "more note"))
    return [lines[0], tag("details.notes", more, lines[1:])]


def _breakable(name: str) -> Html:
    """So that a long route or method wraps between its parts."""
    return Html("<wbr>".join(map(join, re.split(r"(?<=[./_])", name))))


def _steps_over(ranked: ActionStatus, palette: Palette) -> Html | None:
    over = ranked.steps_over
    named = [
        tag(
            "span.culprit",
            palette.label(status.budget.step or "", status.estimate),
            f" {status.budget.label} ",
            against_ceiling(status),
        )
        for status in over[:_MOST_STEPS_NAMED]
    ]
    more = muted(f"and {len(over) - len(named)} more") if len(over) > len(named) else None
    label = tag("span.ink.breach", "Step over budget" if len(over) == 1 else "Steps over budget")
    return tag("div.aside", label, named, more) if over else None

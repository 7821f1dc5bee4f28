"""One action's part of the report: the sections of its page, and a request."""

from collections.abc import Sequence
from dataclasses import replace

from tailgate_analysis import TailgateError
from tailgate_analysis.change import Evidence, Finding
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import show_moment, show_value
from tailgate_analysis.traces import Bar, example_near, viewer_link, waterfall
from tailgate_analysis.verdicts import ActionStatus
from tailgate_budgets.model import percentile_key
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, Html, notice, outside_link, tag
from tailgate_dashboard.sections import ActionSections, Panel

_MOST_SPANS = 40
_CHART_WIDTH, _CHART_HEIGHT = 1100, 310


def action_section(
    traffic: Traffic,
    ranked: ActionStatus,
    findings: Sequence[Finding],
    proofs: Sequence[Evidence],
    palette: ui.Palette,
) -> Content:
    action = ranked.action
    findings = [finding for finding in findings if finding.action == action]
    proofs = [each for each in proofs if each.comparison.action == action]
    whole = ActionSections(
        traffic,
        action,
        "duration",
        palette,
        findings,
        lambda key, compute: traffic.remember(("report", action, key), compute),
    )
    in_trouble = [status.budget.metric for status in ranked.own if status.verdict == "breach"]
    in_trouble += [finding.metric for finding in findings]
    measured = [whole, replace(whole, metric="ttft")] if "ttft" in in_trouble else [whole]
    panels = [
        whole.budgets(),
        *(each.where_time_goes() for each in measured),
        measured[0 if "duration" in in_trouble else -1].steps(),
        *(each.history(_CHART_HEIGHT) for each in measured),
    ]
    if whole.traits().traits:
        panels.append(whole.in_common())
    if findings or ranked.verdict in ("breach", "unclear"):
        panels.append(_waterfall(traffic, action, proofs, palette))
    title = tag("div.title", tag("h2", action), ui.action_chip(ranked))
    return [title, whole.figures(), [_drawn(panel) for panel in panels if panel.title]]


def _drawn(panel: Panel) -> Html:
    chart = panel.chart and tag("div.panel.over-time", charts.as_svg(panel.chart, _CHART_WIDTH))
    return tag("div.part", panel.text(), chart or None)


def _waterfall(
    traffic: Traffic, action: str, proofs: Sequence[Evidence], palette: ui.Palette
) -> Panel:
    if proofs and (request := proofs[0].candidate.example):
        root = proofs[0].comparison.root_cause
        title = f"A request slowed by {root.step}" if root else "A request from after the onset"
    else:
        rank = traffic.budgets.main_percentile(action)
        title, request = f"A {percentile_key(rank)} request", example_near(traffic, action, rank)
    if request is None:
        return Panel()
    try:
        laid_out = waterfall(traffic.source, request["trace_id"], request["span_id"])
    except TailgateError:  # it has just passed its retention
        return Panel()
    row, bars = laid_out.request, laid_out.bars
    which = [
        f"{show_value(row['duration_ms'])} at {show_moment(row['started_at'], '%F %T')}, trace ",
        outside_link(viewer_link(traffic.declarations, row), row["trace_id"]) or row["trace_id"],
    ]
    if not bars:
        return Panel(title, which, body=notice("Its spans have passed retention."))
    shown = [_without_attributes(bar) for bar in ui.most_important(bars, _MOST_SPANS)]
    part = f"These are the {len(shown)} most important of {len(bars):,} rows."
    budgets = ui.duration_budgets(traffic, action)
    body = [
        ui.waterfall_chart(replace(laid_out, bars=shown), budgets, palette),
        tag("small", part) if len(shown) < len(bars) else None,
    ]
    how = [which, ". Solid is the critical path, a vertical line a budget."]
    return Panel(title, how, body=body)


def _without_attributes(bar: Bar) -> Bar:
    """They may hold prompts, which nobody would notice in a closed row of a file passed around."""
    unseen = dict.fromkeys(("attributes", "events", "status_message"))
    return replace(bar, span=bar.span and bar.span | unseen)

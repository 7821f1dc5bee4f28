"""One action's section of the report."""

from collections.abc import Sequence
from dataclasses import replace

from tailgate_analysis import TailgateError
from tailgate_analysis.change import Evidence, Finding
from tailgate_analysis.explain import breakdown, common_traits, over_time, step_summary
from tailgate_analysis.selection import MOST_IN_DETAIL, Traffic
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import counted, show_value
from tailgate_analysis.traces import Bar, example_near, waterfall
from tailgate_analysis.verdicts import ActionStatus
from tailgate_budgets.model import percentile_key
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, Html, heading, muted, notice, tag

_MOST_STEPS = 15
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
    requests = traffic.count(action)
    title = tag("h2", action), ui.action_chip(ranked), muted(counted(requests, "request"))
    opening = [tag("div.title", title), ui.own_budgets(ranked.own) if ranked.own else None]
    if not requests:
        return opening
    findings = [finding for finding in findings if finding.action == action]
    proofs = [each for each in proofs if each.comparison.action == action]
    in_trouble = [status.budget.metric for status in ranked.own if status.verdict == "breach"]
    in_trouble += [finding.metric for finding in findings]
    metrics = ["duration", "ttft"] if "ttft" in in_trouble else ["duration"]
    needs_example = findings or ranked.verdict in ("breach", "unclear")
    return [
        opening,
        (_breakdown(traffic, action, metric, palette) for metric in metrics),
        _steps(traffic, ranked, palette),
        (_trend(traffic, action, metric, findings) for metric in metrics),
        _traits(traffic, action),
        _waterfall(traffic, action, proofs, palette) if needs_example else None,
    ]


def _part(title: str, explanation: Content, *contents: Content) -> Html:
    return tag("div.part", heading(title, explanation), contents)


def _breakdown(traffic: Traffic, action: str, metric: str, palette: ui.Palette) -> Content:
    ceilings = traffic.budgets.ceilings(action, metric)
    rows = breakdown(traffic, action, sorted({*HEADLINE_PERCENTILES, *ceilings}), metric)
    if rows.is_empty():
        return None
    return _part(
        "Where the time goes" + (" before the first token" if metric == "ttft" else ""),
        "Critical path of the requests near each percentile.",
        ui.stacked_breakdown(rows, ceilings, palette),
    )


def _steps(traffic: Traffic, ranked: ActionStatus, palette: ui.Palette) -> Content:
    steps = step_summary(traffic, ranked.action)
    names = ui.ranked_steps(steps, ranked.steps)
    more = len(names) - _MOST_STEPS
    is_part = traffic.count(ranked.action) > MOST_IN_DETAIL
    return _part(
        "Steps",
        "Wall time, in the requests where each ran. These do not add up.",
        ui.step_budgets(names[:_MOST_STEPS], steps, ranked.steps, palette),
        tag("small", f"And {counted(more, 'smaller step')}.") if more > 0 else None,
        tag("small", "The means are of a random part of the requests.") if is_part else None,
    )


def _trend(traffic: Traffic, action: str, metric: str, findings: Sequence[Finding]) -> Content:
    annotations = charts.Annotations(traffic, action, metric, findings)
    ranks = {50.0, *(annotations.ceilings or [95.0]), *(each.percentile for each in findings)}
    series = over_time(traffic, action, sorted(ranks), metric)
    if sum(map(bool, series.requests)) < 2:
        return None
    chart = charts.history_chart(series, annotations, height=_CHART_HEIGHT)
    return _part(
        "First token over time" if metric == "ttft" else "Over time",
        f"Per {ui.show_width(series.width)}. Grey lines are releases; ▲ is a regression's onset.",
        tag("div.panel.over-time", charts.as_svg(chart, _CHART_WIDTH)),
    )


def _traits(traffic: Traffic, action: str) -> Content:
    found = common_traits(traffic, action)
    if not found.traits:
        return None
    return _part(
        "What slow requests share",
        [ui.traits_sentence(found), " Traits overlap, and none is proof of a cause."],
        ui.traits_table(found, lambda trait: None, lambda trait: None),
    )


def _waterfall(
    traffic: Traffic, action: str, proofs: Sequence[Evidence], palette: ui.Palette
) -> Content:
    if proofs and (request := proofs[0].candidate.example):
        root = proofs[0].comparison.root_cause
        title = f"A request slowed by {root.step}" if root else "A request from after the onset"
    else:
        rank = traffic.budgets.main_percentile(action)
        title, request = f"A {percentile_key(rank)} request", example_near(traffic, action, rank)
    if request is None:
        return None
    try:
        laid_out = waterfall(traffic.source, request["trace_id"], request["span_id"])
    except TailgateError:  # it has just passed its retention
        return None
    row, bars = laid_out.request, laid_out.bars
    which = f"{show_value(row['duration_ms'])} at {row['started_at']:%Y-%m-%d %H:%M:%S} UTC, trace "
    if not bars:
        return _part(title, [which, row["trace_id"]], notice("Its spans have passed retention."))
    shown = [_without_attributes(bar) for bar in ui.most_important(bars, _MOST_SPANS)]
    part = f"These are the {len(shown)} most important of {len(bars):,} rows."
    return _part(
        title,
        [which, row["trace_id"], ". Solid is the critical path, a vertical line a budget."],
        ui.waterfall_chart(
            replace(laid_out, bars=shown), ui.duration_budgets(traffic, action), palette
        ),
        tag("small", part) if len(shown) < len(bars) else None,
    )


def _without_attributes(bar: Bar) -> Bar:
    """They may hold prompts, which nobody would notice in a closed row of a file passed around."""
    unseen = dict.fromkeys(("attributes", "events", "status_message"))
    return replace(bar, span=bar.span and bar.span | unseen)

"""One action's section of the report."""

from collections.abc import Sequence
from dataclasses import replace

from tailgate_analysis import TailgateError
from tailgate_analysis.change import Evidence, Finding
from tailgate_analysis.explain import (
    breakdown,
    common_traits,
    over_time,
    release_starts,
    step_summary,
)
from tailgate_analysis.selection import MOST_IN_DETAIL, Traffic
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import counted, show_value
from tailgate_analysis.traces import Bar, example_near, waterfall
from tailgate_analysis.verdicts import ActionStatus
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing.breakdown import stacked_breakdown
from tailgate_dashboard.drawing.budget_tables import own_budgets, ranked_steps, step_budgets
from tailgate_dashboard.drawing.colours import Palette
from tailgate_dashboard.drawing.groups import traits_sentence, traits_table
from tailgate_dashboard.drawing.markup import Content, Html, heading, muted, notice, tag
from tailgate_dashboard.drawing.verdicts import standing_chip
from tailgate_dashboard.drawing.waterfall import waterfall_chart
from tailgate_dashboard.report.trend import trend

_MOST_STEPS = 15
_MOST_SPANS = 40


def action_section(
    traffic: Traffic,
    standing: ActionStatus,
    findings: Sequence[Finding],
    proofs: Sequence[Evidence],
    palette: Palette,
) -> Content:
    action = standing.action
    requests = len(traffic.sample(action))
    title = tag("h2", action), standing_chip(standing), muted(counted(requests, "request"))
    opening = [tag("div.title", title), own_budgets(standing.own) if standing.own else None]
    if not requests:
        return opening
    findings = [finding for finding in findings if finding.action == action]
    proofs = [each for each in proofs if each.comparison.action == action]
    in_trouble = [status.budget.metric for status in standing.own if status.verdict == "breach"]
    in_trouble += [finding.metric for finding in findings]
    metrics = ["duration", "ttft"] if "ttft" in in_trouble else ["duration"]
    is_in_doubt = findings or standing.verdict in ("breach", "unclear")
    return [
        opening,
        (_breakdown(traffic, action, metric, palette) for metric in metrics),
        _steps(traffic, standing, palette),
        (_trend(traffic, action, metric, findings) for metric in metrics),
        _traits(traffic, action),
        _waterfall(traffic, action, proofs, palette) if is_in_doubt else None,
    ]


def _part(title: str, explanation: Content, *contents: Content) -> Html:
    return tag("div.part", heading(title, explanation), contents)


def _breakdown(traffic: Traffic, action: str, metric: str, palette: Palette) -> Content:
    ceilings = traffic.budgets.ceilings(action, metric)
    rows = breakdown(traffic, action, sorted({*HEADLINE_PERCENTILES, *ceilings}), metric)
    if rows.is_empty():
        return None
    return _part(
        "Where the time goes" + " before the first token" * (metric == "ttft"),
        "Critical path of the requests near each percentile.",
        stacked_breakdown(rows, ceilings, palette),
    )


def _steps(traffic: Traffic, standing: ActionStatus, palette: Palette) -> Content:
    steps = step_summary(traffic, standing.action)
    names = ranked_steps(steps, standing.steps)
    more = len(names) - _MOST_STEPS
    is_part = traffic.count(standing.action) > MOST_IN_DETAIL
    return _part(
        "Steps",
        "Wall time, in the requests where each ran. These do not add up.",
        step_budgets(names[:_MOST_STEPS], steps, standing.steps, palette),
        tag("small", f"And {counted(more, 'smaller step')}.") if more > 0 else None,
        tag("small", "The means are of a random part of the requests.") if is_part else None,
    )


def _trend(traffic: Traffic, action: str, metric: str, findings: Sequence[Finding]) -> Content:
    ceilings = traffic.budgets.ceilings(action, metric)
    ranks = sorted({50.0, *(ceilings or [95.0]), *(finding.percentile for finding in findings)})
    series = over_time(traffic, action, ranks, metric)
    if sum(map(bool, series.requests)) < 2:
        return None
    onsets = [finding.started_at for finding in findings]
    width = show_value(series.width.total_seconds() * 1000)
    return _part(
        "First token over time" if metric == "ttft" else "Over time",
        f"Per {width}, in UTC. Upright lines are releases; ▲ is the onset of a regression.",
        tag("div.panel", trend(series, ceilings, release_starts(traffic, action), onsets)),
    )


def _traits(traffic: Traffic, action: str) -> Content:
    found = common_traits(traffic, action)
    if not found.traits:
        return None
    return _part(
        "What slow requests share",
        [traits_sentence(found), " Traits overlap, and none is proof of a cause."],
        traits_table(found, lambda trait: None, lambda trait: None),
    )


def _waterfall(
    traffic: Traffic, action: str, proofs: Sequence[Evidence], palette: Palette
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
    ranked = sorted(bars, key=lambda bar: (bar.depth > 0, -bar.critical_ms))
    kept = set(map(id, ranked[:_MOST_SPANS]))
    shown = [_without_attributes(bar) for bar in bars if id(bar) in kept]
    lines = reversed(traffic.budgets.of(action))
    budgets = {line.step: line for line in lines if line.metric == "duration"}
    part = f"These are the {len(shown)} of {len(bars):,} rows with the most critical time."
    return _part(
        title,
        [which, row["trace_id"], ". Solid is the critical path, an upright a budget."],
        waterfall_chart(replace(laid_out, bars=shown), budgets, palette),
        tag("small", part) if len(shown) < len(bars) else None,
    )


def _without_attributes(bar: Bar) -> Bar:
    """They may hold prompts, which nobody would notice in a closed row of a file passed around."""
    unseen = dict.fromkeys(("attributes", "events", "status_message"))
    return replace(bar, span=bar.span and bar.span | unseen)

"""The budgets, the breakdown, the steps, and the percentiles over time."""

import polars as pl
import streamlit as st

from tailgate_analysis.explain import breakdown, over_time, overrun, series_query, step_summary
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import counted
from tailgate_analysis.traces import example_near
from tailgate_analysis.verdicts import action_status
from tailgate_budgets.model import percentile_key
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Html, heading, join, link, notice, tag
from tailgate_dashboard.shell import METRICS, ActionVisit, Panel, draw

_STEPS_AT_FIRST = 12


def show_overview(visit: ActionVisit) -> None:
    if own := action_status(visit.traffic, visit.action).own:
        draw(heading("Budgets", ui.BAR_KEY), ui.own_budgets(own))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        flames = link(visit.url.to("profile", action=visit.action, of="slow"), "Flame graph →")
        how = ["Critical path of the requests near each percentile. ", flames]
        draw(heading("Where the time goes", how))
        visit.offer_metrics()
    draw(visit.rendered(_stacks))
    visit.show(_steps)
    visit.show(_history)


def _ranks(visit: ActionVisit) -> list[float]:
    return sorted(
        {*HEADLINE_PERCENTILES, *visit.traffic.budgets.ceilings(visit.action, visit.metric)}
    )


def _breakdown(visit: ActionVisit) -> pl.DataFrame:
    return visit.cached(
        ("breakdown", visit.metric),
        lambda: breakdown(visit.traffic, visit.action, _ranks(visit), visit.metric),
    )


def _stacks(visit: ActionVisit) -> Html:
    traffic, action, metric = visit.traffic, visit.action, visit.metric
    if (parts := _breakdown(visit)).is_empty():
        if traffic.count(action) and not traffic.readable(action):
            return notice("Retention has removed these requests, and rollups have no breakdown.")
        return notice("These requests took no measurable time.")
    near = visit.cached(
        ("examples", metric),
        lambda: {rank: example_near(traffic, action, rank, metric) for rank in _ranks(visit)},
    )
    examples = {rank: visit.url.to_request(action, row) for rank, row in near.items() if row}
    return ui.stacked_breakdown(
        parts, traffic.budgets.ceilings(action, metric), visit.palette, examples
    )


def _steps(visit: ActionVisit) -> Panel:
    url, traffic, action = visit.url, visit.traffic, visit.action
    steps = visit.cached("steps", lambda: step_summary(traffic, action, exact=False))
    statuses = action_status(traffic, action).steps
    over = overrun(traffic, action, visit.metric, _breakdown(visit))
    names = ui.ranked_steps(steps, statuses, over)
    shown = names if url["steps"] == "all" else names[:_STEPS_AT_FIRST]
    more = link(url.but(steps="all"), f"Show all {len(names):,} steps", stay=True)
    how = "Percentiles are of wall time, in the requests where each ran, and do not add up."
    sampled = "Means" if traffic.is_rolled_up(action) else "Means, and the rows without a budget,"
    answer = ui.overrun_sentence(over, visit.palette) if over else None
    body = [
        ui.step_budgets(shown, steps, statuses, visit.palette, over),
        tag("div.aside", more) if len(shown) < len(names) else None,
        visit.sample_note(len(traffic.detail(action)), f"{sampled} count only"),
    ]
    return Panel("Steps", how, answer, body=body)


def _history(visit: ActionVisit) -> Panel:
    traffic, action, metric = visit.traffic, visit.action, visit.metric
    series = visit.cached(
        ("series", metric), lambda: over_time(traffic, action, _ranks(visit), metric)
    )
    how = (
        f"{METRICS[metric]}, per {ui.show_width(series.width)}. Grey lines are releases. "
        "Drag to zoom, or click a point for its requests."
    )
    annotations = charts.Annotations(traffic, action, metric, visit.findings, visit.url.to_finding)
    answer = None
    for rank, ceiling in list(annotations.ceilings.items())[:1]:
        over, intervals = series.above(rank, ceiling)
        count = tag("b", f"{over or 'none'} of {counted(intervals, 'interval')}")
        answer = join(f"The {percentile_key(rank)} was above its budget in ", count, ".")
    query = series_query(traffic, action, series, metric)
    chart = charts.history_chart(series, annotations, visit.requests_between)
    return Panel("Over time", how, answer, query, chart=chart, zooms=True)

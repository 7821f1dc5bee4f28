"""The budgets, the breakdown, the steps, and the percentiles over time."""

import polars as pl
import streamlit as st

from tailgate_analysis.explain import breakdown, over_time, overrun, series_query, step_summary
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import counted, show_value
from tailgate_analysis.traces import example_near
from tailgate_analysis.verdicts import action_status
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.charting import Panel, lead
from tailgate_dashboard.drawing import budget_tables
from tailgate_dashboard.drawing.breakdown import stacked_breakdown
from tailgate_dashboard.drawing.charts import history
from tailgate_dashboard.drawing.markup import Html, heading, join, link, notice, tag
from tailgate_dashboard.drawing.verdicts import BAR_KEY
from tailgate_dashboard.pages.action.view import METRICS, View
from tailgate_dashboard.visit import draw

_STEPS_AT_FIRST = 12


def show(view: View) -> None:
    if own := action_status(view.traffic, view.action).own:
        draw(heading("Budgets", BAR_KEY), budget_tables.own_budgets(own))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        flames = link(view.place.to("profile", action=view.action, of="slow"), "Flame graph →")
        how = ["Critical path of the requests near each percentile. ", flames]
        draw(heading("Where the time goes", how))
        view.offer_metrics()
    draw(view.drawn(_stacks))
    draw(view.drawn(_steps))
    view.show(_history)


def _ranks(view: View) -> list[float]:
    return sorted({*HEADLINE_PERCENTILES, *view.traffic.budgets.ceilings(view.action, view.metric)})


def _breakdown(view: View) -> pl.DataFrame:
    return view.found(
        ("breakdown", view.metric),
        lambda: breakdown(view.traffic, view.action, _ranks(view), view.metric),
    )


def _stacks(view: View) -> Html:
    traffic, action, metric = view.traffic, view.action, view.metric
    if (breakdown := _breakdown(view)).is_empty():
        return notice("These requests took no measurable time.")
    near = view.found(
        ("examples", metric),
        lambda: {rank: example_near(traffic, action, rank, metric) for rank in _ranks(view)},
    )
    examples = {
        rank: view.requests(None, trace=row["trace_id"], span=row["span_id"])
        for rank, row in near.items()
        if row
    }
    return stacked_breakdown(
        breakdown, traffic.budgets.ceilings(action, metric), view.palette, examples
    )


def _steps(view: View) -> Html:
    place, traffic, action = view.place, view.traffic, view.action
    steps = view.found("steps", lambda: step_summary(traffic, action, exact=False))
    statuses = action_status(traffic, action).steps
    over = overrun(traffic, action, view.metric, _breakdown(view))
    names = budget_tables.ranked_steps(steps, statuses, over)
    shown = names if place["steps"] == "all" else names[:_STEPS_AT_FIRST]
    more = tag("a", f"Show all {len(names):,} steps", href=place.but(steps="all"), data_stay="")
    how = "Percentiles are of wall time, in the requests where each ran, and do not add up."
    answer = budget_tables.overrun_sentence(over, view.palette) if over else None
    return join(
        lead(place, "Steps", how, answer),
        budget_tables.step_budgets(shown, steps, statuses, view.palette, over),
        tag("div.aside", more) if len(shown) < len(names) else None,
        view.part(len(traffic.detail(action)), "Means, and the rows without a budget, count only"),
    )


def _history(view: View) -> Panel:
    traffic, action, metric = view.traffic, view.action, view.metric
    series = view.found(
        ("series", metric), lambda: over_time(traffic, action, _ranks(view), metric)
    )
    width = show_value(series.width.total_seconds() * 1000)
    how = (
        f"{METRICS[metric]}, per {width}. Grey uprights are releases. "
        "Drag to zoom, or click a point for its requests."
    )
    answer = None
    for rank, ceiling in list(traffic.budgets.ceilings(action, metric).items())[:1]:
        over, intervals = series.above(rank, ceiling)
        count = tag("b", f"{over or 'none'} of {counted(intervals, 'interval')}")
        answer = join(f"The {percentile_key(rank)} was above its budget in ", count, ".")
    return Panel(
        lead(view.place, "Over time", how, answer, series_query(traffic, action, series, metric)),
        history(series, view.landmarks(), view.requests_between),
    )

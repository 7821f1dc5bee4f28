"""Every request's latency: as a histogram, and as a heat map over time."""

import streamlit as st

from tailgate_analysis.explain import Histogram, heat_map, histogram
from tailgate_analysis.text import counted, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.charting import Panel, lead
from tailgate_dashboard.drawing.charts import heat
from tailgate_dashboard.drawing.distributions import bars
from tailgate_dashboard.drawing.markup import Html, join, tag
from tailgate_dashboard.pages.action.view import METRICS, View

_NOTHING = "No request here has this measure."


def show(view: View) -> None:
    if view.streams:
        with st.container(horizontal=True, horizontal_alignment="left"):
            view.offer_metrics()
    view.show(_histogram)
    view.show(_heat_map)


def spread_sentence(found: Histogram) -> Html:
    for rank, share in found.over.items():
        allowed = "none" if rank == 100 else show_value(1 - rank / 100, "rate")
        return join(
            tag("b", show_value(round(share, 4), "rate")),
            f" of {counted(found.requests, 'request')} take over ",
            show_value(found.ceilings[rank]),
            f"; the {percentile_key(rank)} budget allows {allowed}.",
        )
    median, tail = (tag("b", show_value(found.percentiles[rank])) for rank in (50, 99))
    return join(
        f"Half of {counted(found.requests, 'request')} take up to ",
        median,
        ", and 99% up to ",
        tail,
        ".",
    )


def _histogram(view: View) -> Panel:
    if (found := histogram(view.traffic, view.action, view.metric)) is None:
        return view.missing("Distribution", _NOTHING)
    how = "Click a bar for its requests."
    return Panel(
        lead(view.place, "Distribution", how, spread_sentence(found), found.query),
        bars(found, METRICS[view.metric], view.requests),
    )


def _heat_map(view: View) -> Panel:
    if (found := heat_map(view.traffic, view.action, view.metric)) is None:
        return view.missing("Heat map", _NOTHING)
    width = show_value(found.width.total_seconds() * 1000)
    how = f"{METRICS[view.metric]}, per {width}. Drag to zoom, or click a cell for its requests."
    return Panel(
        lead(view.place, "Heat map", how, None, found.query),
        heat(found, view.landmarks(), view.requests_between),
    )

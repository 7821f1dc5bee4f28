"""Every request's latency: as a histogram, and as a heat map over time."""

import streamlit as st

from tailgate_analysis.explain import Histogram, heat_map, histogram
from tailgate_analysis.text import counted, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Html, join, notice, tag
from tailgate_dashboard.shell import METRICS, ActionVisit, Panel

_NOTHING = "No request here has this measure."


def show_distribution(visit: ActionVisit) -> None:
    if visit.streams:
        with st.container(horizontal=True, horizontal_alignment="left"):
            visit.offer_metrics()
    visit.show(_histogram)
    visit.show(_heat_map)


def spread_sentence(found: Histogram) -> Html:
    for rank, share in found.over.items():
        allowed = "none" if rank == 100 else show_value(1 - rank / 100, "rate")
        return join(
            tag("b", ui.show_fraction(share)),
            f" of {counted(found.requests, 'request')} take over ",
            show_value(found.ceilings[rank]),
            f"; the {percentile_key(rank)} budget allows {allowed}.",
        )
    median, tail = (tag("b", show_value(found.percentiles[rank])) for rank in (50, 99))
    half = f"Half of {counted(found.requests, 'request')}"
    return join(half, " take up to ", median, ", and 99% up to ", tail, ".")


def _histogram(visit: ActionVisit) -> Panel:
    if (found := histogram(visit.traffic, visit.action, visit.metric)) is None:
        return Panel("Distribution", body=notice(_NOTHING))
    how = "Click a bar for its requests."
    chart = charts.histogram_chart(found, METRICS[visit.metric], visit.requests)
    return Panel("Distribution", how, spread_sentence(found), found.query, chart=chart)


def _heat_map(visit: ActionVisit) -> Panel:
    traffic, action, metric = visit.traffic, visit.action, visit.metric
    if (found := heat_map(traffic, action, metric)) is None:
        return Panel("Heat map", body=notice(_NOTHING))
    width = ui.show_width(found.width)
    how = f"{METRICS[metric]}, per {width}. Drag to zoom, or click a cell for its requests."
    annotations = charts.Annotations(traffic, action, metric, visit.findings, visit.url.to_finding)
    chart = charts.heat_chart(found, annotations, visit.requests_between)
    return Panel("Heat map", how, query=found.query, chart=chart, zooms=True)

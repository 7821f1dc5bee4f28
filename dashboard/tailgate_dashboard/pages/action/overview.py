"""The budgets, the breakdown, the steps, and the percentiles over time."""

from dataclasses import replace

import streamlit as st

from tailgate_dashboard.sections import ActionSections
from tailgate_dashboard.shell import ActionVisit, draw, show_panels


def show_overview(visit: ActionVisit) -> None:
    draw(visit.sections.budgets().text())
    stacks = visit.section(ActionSections.where_time_goes)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        draw(replace(stacks, body=None).text())
        visit.offer_metrics()
    draw(stacks.body)
    show_panels(visit.url, visit.section(ActionSections.steps))
    show_panels(visit.url, visit.section(ActionSections.history))

"""What a page begins with."""

import streamlit as st

from tailgate_analysis.selection import Scope
from tailgate_analysis.text import local, nearest_name
from tailgate_dashboard.markup import Content, link, muted, notice
from tailgate_dashboard.sections import opening
from tailgate_dashboard.shell.visit import Visit, draw, reworded
from tailgate_dashboard.url import Url


def draw_title(
    visit: Visit,
    title: str,
    *beside: Content,
    action: str | None = None,
    scope: Scope | None = None,
) -> None:
    """With the window, the sample size, and whatever qualifies the figures below."""
    traffic, url = visit.traffic, visit.url
    scope = scope or traffic.scope
    scope = scope if action is None else scope.of(action)
    notes = visit.snapshot.cached("notes", lambda: traffic.notes)
    is_zoomed = url["since"] or url["until"]
    ways = [
        [muted(" · "), link(url.zoomed_out(), "Zoom out")] if is_zoomed else None,
        [muted(" · "), link(url.but(run=None), "Real traffic")] if url["run"] else None,
    ]
    draw(
        opening(scope, title, map(reworded, notes), visit.context.budgets_file.error, beside, ways)
    )


def draw_nearest(url: Url, action: str, names: list[str]) -> None:
    nearest = nearest_name(action, names) or names[0]
    other = link(url.but(action=nearest), nearest)
    draw(notice("No request in this selection has that action. The nearest is", other))


def offer_report(visit: Visit) -> None:
    """Nothing is computed until it is clicked."""

    def write() -> bytes:
        from tailgate_dashboard.report.document import html_report

        return html_report(visit.traffic, visit.snapshot.findings, visit.context.budgets_file.error)

    if extent := visit.traffic.scope.extent:
        st.container(key="corner", width="content").download_button(
            "Download report",
            write,
            f"tailgate-report-{local(extent[1]):%F}.html",
            "text/html",
            key="report",
            help="This window as one HTML file that opens offline, for an incident ticket.",
            on_click="ignore",
        )

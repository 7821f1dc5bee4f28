"""What a page begins with."""

import streamlit as st

from tailgate_analysis.text import nearest_name
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, link, muted, notice, tag
from tailgate_dashboard.shell.url import Url
from tailgate_dashboard.shell.visit import Visit, draw, reworded


def draw_title(visit: Visit, title: str, *beside: Content, action: str | None = None) -> None:
    """With the window, the sample size, and whatever qualifies the figures below."""
    traffic, url = visit.traffic, visit.url
    scope = traffic.scope if action is None else traffic.scope.of(action)
    notes = visit.snapshot.cached("notes", lambda: traffic.notes)
    broken = visit.context.budgets_file.error
    is_zoomed = url["since"] or url["until"]
    draw(
        ui.page_title(title, *beside, ui.simulated_chip(scope.simulated)),
        muted(scope.describe().removesuffix(" · simulated data")),
        [muted(" · where "), tag("code", url["where"])] if url["where"] else None,
        [muted(" · "), link(url.but(since=None, until=None), "Zoom out")] if is_zoomed else None,
        [muted(" · "), link(url.but(run=None), "Real traffic")] if url["run"] else None,
        broken and notice(f"The last good budgets are still in force. {broken}", kind="error"),
        (notice(reworded(note)) for note in notes),
    )


def draw_nearest(url: Url, action: str, names: list[str]) -> None:
    nearest = nearest_name(action, names) or names[0]
    other = link(url.but(action=nearest), nearest)
    draw(notice("No request in this selection has that action. The nearest is", other))


def offer_report(visit: Visit) -> None:
    """Nothing is computed until it is clicked."""

    def write() -> bytes:
        from tailgate_dashboard.report.document import html_report

        return html_report(visit.traffic, visit.snapshot.findings)

    if extent := visit.traffic.scope.extent:
        st.container(key="corner", width="content").download_button(
            "Download report",
            write,
            f"tailgate-report-{extent[1]:%Y-%m-%d}.html",
            "text/html",
            key="report",
            help="This window as one HTML file that opens offline, for an incident ticket.",
            on_click="ignore",
        )

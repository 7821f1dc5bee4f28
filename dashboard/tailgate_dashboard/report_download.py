"""The button that downloads the HTML report."""

import streamlit as st

from tailgate_dashboard.visit import Visit


def offer_report(visit: Visit) -> None:
    """Nothing is computed until it is clicked."""
    snapshot = visit.snapshot

    def write() -> bytes:
        from tailgate_dashboard.report.document import html_report

        return html_report(snapshot.traffic, snapshot.findings)

    if extent := snapshot.traffic.scope.extent:
        st.container(key="corner", width="content").download_button(
            "Download report",
            write,
            f"tailgate-report-{extent[1]:%Y-%m-%d}.html",
            "text/html",
            key="report",
            help="This window as one HTML file that opens offline, for an incident ticket.",
            on_click="ignore",
        )

"""Draws sections, with their charts and links to their queries."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import streamlit as st

from tailgate_dashboard.markup import Html, tag
from tailgate_dashboard.sections import Panel
from tailgate_dashboard.shell import controls
from tailgate_dashboard.shell.viewers import viewer
from tailgate_dashboard.shell.visit import draw
from tailgate_dashboard.url import Url


def show_panels(url: Url, *panels: Panel, widths: Sequence[int] = ()) -> None:
    """Several stand side by side."""
    for panel, column in zip(panels, st.columns(widths or len(panels), gap="large"), strict=True):
        with column:
            query = panel.query if viewer().may_query else None
            draw(panel.text(query and query_link(url, query)))
            if panel.chart and panel.zooms:
                _show_zooming(url, panel.chart, f"chart-{hash((panel.title, url.but()))}")
            elif panel.chart:
                st.vega_lite_chart(spec=panel.chart, width="stretch", theme=None)


def _show_zooming(url: Url, chart: dict[str, Any], key: str) -> None:
    """`key` is new for each view, or the last brush would stay on the chart."""

    def zoom() -> None:
        (brush,) = st.session_state[key]["selection"].values()
        if ends := brush.get("x"):
            since, until = (datetime.fromtimestamp(ms // 1000, UTC) for ms in sorted(ends))
            controls.change_url(**url.zoom(since, until + timedelta(seconds=1)))

    st.vega_lite_chart(spec=chart, width="stretch", theme=None, key=key, on_select=zoom)


def query_link(url: Url, query: str) -> Html:
    return tag("a.offered", "Query", href=url.to("sql", q=query))

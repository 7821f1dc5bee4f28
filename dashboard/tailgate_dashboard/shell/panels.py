"""A section of a page: its heading and query, its answer, and its chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import streamlit as st

from tailgate_dashboard.markup import Content, Html, muted, tag
from tailgate_dashboard.shell import controls
from tailgate_dashboard.shell.url import Url, window
from tailgate_dashboard.shell.visit import draw


@dataclass(frozen=True)
class Panel:
    """A snapshot caches it, so it holds no iterators."""

    title: str | None = None
    how: Content = None
    answer: Content = None
    query: str | None = None
    body: Content = None
    chart: dict[str, Any] | None = None
    zooms: bool = False  # dragging across the chart narrows the window


def show_panels(url: Url, *panels: Panel, widths: Sequence[int] = ()) -> None:
    """Several stand side by side."""
    for panel, column in zip(panels, st.columns(widths or len(panels), gap="large"), strict=True):
        with column:
            query = panel.query and query_link(url, panel.query)
            draw(
                panel.title and tag("div.heading", tag("h2", panel.title), muted(panel.how), query),
                tag("p.answer", panel.answer) if panel.answer else None,
                panel.body,
            )
            if panel.chart and panel.zooms:
                _show_zooming(panel.chart, f"chart-{hash((panel.title, url.but()))}")
            elif panel.chart:
                st.vega_lite_chart(spec=panel.chart, width="stretch", theme=None)


def _show_zooming(chart: dict[str, Any], key: str) -> None:
    """`key` is new for each view, or the last brush would stay on the chart."""

    def zoom() -> None:
        (brush,) = st.session_state[key]["selection"].values()
        if ends := brush.get("x"):
            since, until = (datetime.fromtimestamp(ms / 1000, UTC) for ms in sorted(ends))
            controls.change_url(**window(since, until + timedelta(seconds=1)))

    st.vega_lite_chart(spec=chart, width="stretch", theme=None, key=key, on_select=zoom)


def query_link(url: Url, query: str) -> Html:
    return tag("a.offered", "Query", href=url.to("sql", q=query))

"""Shows a chart: its heading and query, its answer, and the zoom that dragging gives."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import streamlit as st

from tailgate_dashboard import controls
from tailgate_dashboard.drawing.axes import Spec
from tailgate_dashboard.drawing.layers import BRUSH
from tailgate_dashboard.drawing.markup import Content, Html, join, muted, tag
from tailgate_dashboard.place import Place
from tailgate_dashboard.visit import draw


@dataclass(frozen=True)
class Panel:
    """Finished, so that a snapshot can keep it."""

    words: Html
    chart: Spec | None = None


def lead(place: Place, title: str, how: Content, answer: Content, query: str | None = None) -> Html:
    """What a panel begins with."""
    return join(
        tag("div.heading", tag("h2", title), muted(how), query and query_link(place, query)),
        tag("p.answer", answer) if answer else None,
    )


def query_link(place: Place, query: str) -> Html:
    return tag("a.offered", "Query", href=place.to("sql", q=query))


def window(since: datetime, until: datetime) -> dict[str, str | None]:
    """The parameters that select it."""
    return {"last": None, "since": f"{since:%FT%T}", "until": f"{until:%FT%T}"}


def show_panel(place: Place, panel: Panel) -> None:
    draw(panel.words)
    if panel.chart is None:
        return
    if "params" not in panel.chart:
        st.vega_lite_chart(spec=panel.chart, width="stretch")
        return
    # A new key for each view, or the last brush would stay on the chart.
    key = f"chart-{hash((panel.chart['description'], place.but()))}"

    def zoom() -> None:
        if ends := st.session_state[key]["selection"].get(BRUSH, {}).get("at"):
            since, until = (datetime.fromtimestamp(ms / 1000, UTC) for ms in sorted(ends))
            controls.change_url(**window(since, until + timedelta(seconds=1)))

    st.vega_lite_chart(spec=panel.chart, width="stretch", key=key, on_select=zoom)

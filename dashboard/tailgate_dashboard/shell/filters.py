"""The window and filters that all pages share."""

import streamlit as st

from tailgate_analysis.text import show_value, typed_zone
from tailgate_dashboard.context import Context
from tailgate_dashboard.shell import controls
from tailgate_dashboard.shell.snapshots import Snapshot
from tailgate_dashboard.url import Url

_WINDOWS = {
    "5m": "Last 5 min",
    "15m": "Last 15 min",
    "1h": "Last hour",
    "6h": "Last 6 h",
    "24h": "Last 24 h",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "all": "All data",
}


def show_filters(context: Context, url: Url, snapshot: Snapshot | None) -> None:
    """Without a snapshot the selection is faulty, and these are the way to mend it."""
    source = context.connection.source

    def names() -> tuple[list[str], list[str]]:
        return source.reader.newest_first("release"), source.reader.newest_first("environment")

    releases, environments = snapshot.cached("filters", names) if snapshot else names()
    usual = f"Default ({show_value(source.budgets().window_ms)})"
    windows = {"": "Whole release" if url["release"] else usual} | _WINDOWS
    if url["run"]:
        windows = {"": "Whole run"}
    current = "Custom range" if url["since"] or url["until"] else None
    controls.choice(
        "Window", "last", windows, width=140, current=current, clears=("since", "until", "wider")
    )
    controls.choice("Release", "release", releases, blank="All releases", width=140)
    in_use = sum(bool(url[name]) for name in ("since", "until", "environment", "where", "run"))
    with st.popover(f"Filters ({in_use})" if in_use else "Filters"):
        zone = typed_zone()
        controls.text(f"From ({zone})", "since", "2h, or 2026-01-31 14:00", ["wider"], width=340)
        controls.text(f"To ({zone})", "until", "now", ["wider"])
        known = {name: name for name in environments}
        pooled = {"none": "Unlabelled", "all": "All, pooled"}
        controls.choice(
            "Environment", "environment", known | pooled, blank="Default", labelled=True
        )
        controls.text("Load run, in place of real traffic", "run", "latest, or its name")
        controls.text("Where (SQL over requests)", "where", "input_tokens > 2000")

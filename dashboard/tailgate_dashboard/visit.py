"""What a page is given, and the pieces that every page begins with."""

from dataclasses import dataclass

import streamlit as st

from tailgate_dashboard.context import Context
from tailgate_dashboard.drawing.markup import Content, link, muted, notice, tag
from tailgate_dashboard.place import Place
from tailgate_dashboard.snapshots import Snapshot

# Analysis words its advice for the command line.
_IN_THE_DASHBOARD = {
    "use --since all, or name a window there": "choose All data above, or a range under Filters",
    "Choose with --environment": "Choose one under Filters",
    "make --since earlier than --until": "make From earlier than To",
    "see one with --load-run latest": "see them on the Load page",
    "a longer --duration": "a longer run",
    "--where is no": "The filter is no",
}


@dataclass(frozen=True)
class Visit:
    context: Context
    place: Place
    snapshot: Snapshot


def draw(*contents: Content) -> None:
    """The only way that a name reaches the page: Streamlit's text elements read Markdown."""
    st.html(tag("div.tg", *contents))


def reworded(advice: str) -> str:
    for typed, clicked in _IN_THE_DASHBOARD.items():
        advice = advice.replace(typed, clicked)
    return advice


def draw_title(visit: Visit, title: str, *beside: Content, action: str | None = None) -> None:
    """With the window, the sample size, and whatever qualifies the figures below."""
    traffic, place = visit.snapshot.traffic, visit.place
    scope = traffic.scope
    if action is not None:
        scope = scope.of(action)
    notes = visit.snapshot.keep("notes", lambda: traffic.notes)
    broken = visit.context.budgets_file.error
    is_zoomed = place["since"] or place["until"]
    draw(
        tag("div.title", tag("h1", title), *beside, simulated_chip(scope.simulated)),
        muted(scope.describe().removesuffix(" · simulated data")),
        [muted(" · where "), tag("code", place["where"])] if place["where"] else None,
        [muted(" · "), link(place.but(since=None, until=None), "Zoom out")] if is_zoomed else None,
        [muted(" · "), link(place.but(run=None), "Real traffic")] if place["run"] else None,
        broken and notice(f"The last good budgets are still in force. {broken}", kind="error"),
        (notice(reworded(note)) for note in notes),
    )


def simulated_chip(simulated: bool) -> Content:
    return tag("span.chip.unclear", "simulated data") if simulated else None

"""What a page is given, and how it writes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.selection import Traffic
from tailgate_budgets.prices import Prices, load_prices
from tailgate_dashboard import ui
from tailgate_dashboard.context import Context
from tailgate_dashboard.markup import Content, notice, tag
from tailgate_dashboard.shell.pins import pin
from tailgate_dashboard.shell.snapshots import Snapshot
from tailgate_dashboard.url import Url

T = TypeVar("T")


# Analysis words its advice for the command line.
_IN_THE_DASHBOARD = {
    "use --since all, or name a window there": "choose All data above, or a range under Filters",
    "Choose with --environment": "Choose one under Filters",
    "make --since earlier than --until": "make From earlier than To",
    "see one with --load-run latest": "see them on the Load page",
    "a longer --duration": "a longer run",
    "--exact reads": "A command with --exact reads",
    "--where is no": "The filter is no",
}


@dataclass(frozen=True)
class Visit:
    context: Context
    url: Url
    snapshot: Snapshot

    @property
    def traffic(self) -> Traffic:
        return self.snapshot.traffic

    @property
    def palette(self) -> ui.Palette:
        return self.snapshot.palette

    def pinned(self, name: str, usual: str) -> str:
        """A parameter. Where the URL lacks it, the page is drawn again with `usual` there."""
        if not self.url[name]:
            pin(self.url.page, name, usual)
        return self.url[name] or usual

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        return self.snapshot.cached(key, compute)

    def rendered(self, build: Callable[..., T], *arguments: object) -> T:
        """Caches `build(self, *arguments)` by URL, which must settle the arguments."""
        key = build, self.url.but(), self.snapshot.awaits_findings
        return self.cached(key, lambda: build(self, *arguments))

    def search_note(self) -> Content:
        """Or the lack of cards would read as a lack of regressions."""
        note = tag("div.findings", notice("Looking for regressions…"))
        return note if self.snapshot.awaits_findings else None

    def prices(self) -> Prices:
        try:
            return load_prices(beside=self.context.budgets_file.path)
        except TailgateError as error:
            draw(notice(f"Costs are left out. {error}", kind="error"))
            return Prices()


def draw(*contents: Content) -> None:
    """The only way that a name reaches the page: Streamlit's text elements read Markdown."""
    st.html(tag("div.tg", *contents))


def reworded(advice: str) -> str:
    for typed, clicked in _IN_THE_DASHBOARD.items():
        advice = advice.replace(typed, clicked)
    return advice

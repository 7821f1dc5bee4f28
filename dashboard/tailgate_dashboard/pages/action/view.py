"""What each of the page's views is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

import numpy as np
import streamlit as st

from tailgate_analysis.explain import release_starts
from tailgate_analysis.selection import Traffic
from tailgate_dashboard import controls
from tailgate_dashboard.charting import Panel, lead, show_panel, window
from tailgate_dashboard.drawing.charts import Landmarks, Onset
from tailgate_dashboard.drawing.colours import Palette
from tailgate_dashboard.drawing.markup import Html, join, notice, tag
from tailgate_dashboard.place import Place
from tailgate_dashboard.visit import Visit
from tailgate_sql.text import joined_with_and

T = TypeVar("T")

METRICS = {"duration": "Whole request", "ttft": "To the first token"}


@dataclass(frozen=True)
class View:
    visit: Visit
    action: str

    @property
    def place(self) -> Place:
        return self.visit.place

    @property
    def traffic(self) -> Traffic:
        return self.visit.snapshot.traffic

    @property
    def palette(self) -> Palette:
        return self.visit.snapshot.palette

    @property
    def streams(self) -> bool:
        return self.found(
            "streams", lambda: not np.isnan(self.traffic.sample(self.action).ttft).all()
        )

    @property
    def metric(self) -> str:
        return self.place.one_of("metric", METRICS) if self.streams else "duration"

    def found(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keeps figures, which depend on the action alone."""
        return self.visit.snapshot.keep(("action", self.action, key), compute)

    def drawn(self, build: Callable[["View"], T]) -> T:
        """Keeps markup, whose links depend on the whole URL."""
        return self.found((build, self.place.but()), lambda: build(self))

    def show(self, *builds: Callable[["View"], Panel]) -> None:
        """Several stand side by side."""
        for build, column in zip(builds, st.columns(len(builds), gap="large"), strict=True):
            with column:
                show_panel(self.place, self.drawn(build))

    def offer_metrics(self) -> None:
        if self.streams:
            controls.switch("Measure", "metric", METRICS, self.metric)

    def requests(self, where: str | None, **parameters: str | None) -> str:
        """A link to those of the selection's requests that meet a condition."""
        both = (
            joined_with_and(self.place["where"], where) if self.place["where"] and where else None
        )
        where = both or where or self.place["where"]
        return self.place.to("requests", action=self.action, where=where, **parameters)

    def requests_between(self, since: datetime, until: datetime, where: str | None) -> str:
        scope = self.traffic.scope
        ends: dict[str, str | None] = window(since, until)
        # The first and last intervals may reach beyond the selection.
        if scope.since and scope.since > since:
            ends["since"] = f"{scope.since:%FT%T.%f}"
        if scope.until and scope.until < until:
            ends["until"] = f"{scope.until:%FT%T.%f}"
        return self.requests(where, **ends)

    def landmarks(self) -> Landmarks:
        onsets = [
            Onset(each.started_at, each.summary, self.place.to("regressions", finding=each.id))
            for each in self.visit.snapshot.findings
            if each.action == self.action
        ]
        ceilings = self.traffic.budgets.ceilings(self.action, self.metric)
        return Landmarks(ceilings, release_starts(self.traffic, self.action), onsets)

    def missing(self, title: str, why: str) -> Panel:
        return Panel(join(lead(self.place, title, None, None), notice(why)))

    def part(self, looked_at: int, opening: str = "From") -> Html | None:
        """Says so if figures come from only some of the requests."""
        total = len(self.traffic.sample(self.action))
        words = f"{opening} a sample of {looked_at:,} of the {total:,} requests."
        return tag("div.aside.muted", words) if looked_at < total else None

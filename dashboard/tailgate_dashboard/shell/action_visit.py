"""What a page about one action is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from tailgate_analysis.change import Finding
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Html
from tailgate_dashboard.shell import controls
from tailgate_dashboard.shell.panels import Panel, show_panels
from tailgate_dashboard.shell.url import window
from tailgate_dashboard.shell.visit import T, Visit

METRICS = {"duration": "Whole request", "ttft": "To the first token"}


@dataclass(frozen=True)
class ActionVisit(Visit):
    action: str

    @property
    def streams(self) -> bool:
        return self.cached(
            "streams", lambda: not np.isnan(self.traffic.sample(self.action).ttft).all()
        )

    @property
    def metric(self) -> str:
        return self.url.one_of("metric", METRICS) if self.streams else "duration"

    @property
    def findings(self) -> list[Finding]:
        return [each for each in self.snapshot.findings_so_far if each.action == self.action]

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        return super().cached(("action", self.action, key), compute)

    def show(self, *builds: Callable[["ActionVisit"], Panel]) -> None:
        show_panels(self.url, *map(self.rendered, builds))

    def offer_metrics(self) -> None:
        if self.streams:
            controls.switch("Measure", "metric", METRICS, self.metric)

    def requests(self, where: str | None, **parameters: str | None) -> str:
        return self.url.to_requests(where, action=self.action, **parameters)

    def requests_between(self, since: datetime, until: datetime, where: str | None) -> str:
        scope, ends = self.traffic.scope, window(since, until)
        # The first and last intervals may reach beyond the selection.
        if scope.since and scope.since > since:
            ends["since"] = f"{scope.since:%FT%T.%f}"
        if scope.until and scope.until < until:
            ends["until"] = f"{scope.until:%FT%T.%f}"
        return self.requests(where, **ends)

    def sample_note(self, sampled: int, opening: str = "From") -> Html | None:
        """Says so if figures come from only some of the requests."""
        total = self.traffic.count(self.action)
        words = f"{opening} a sample of {sampled:,} of the {total:,} requests."
        return ui.footnote(words) if 0 < sampled < total else None

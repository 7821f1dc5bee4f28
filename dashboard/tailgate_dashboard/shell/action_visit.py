"""What a page about one action is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from tailgate_analysis.change import Finding
from tailgate_dashboard.sections import METRICS, ActionSections, Panel
from tailgate_dashboard.shell import controls
from tailgate_dashboard.shell.panels import show_panels
from tailgate_dashboard.shell.visit import T, Visit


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

    @property
    def sections(self) -> ActionSections:
        known = self.traffic, self.action, self.metric, self.palette, self.findings
        return ActionSections(*known, self.cached, self.url)

    def section(self, build: Callable[[ActionSections], Panel]) -> Panel:
        key = build, self.url.but(), self.snapshot.awaits_findings
        return self.cached(key, lambda: build(self.sections))

    def offer_metrics(self) -> None:
        if self.streams:
            controls.switch("Measure", "metric", METRICS, self.metric)

    def requests(self, where: str | None, **parameters: str | None) -> str:
        return self.url.to_requests(where, action=self.action, **parameters)

    def requests_between(self, since: datetime, until: datetime, where: str | None) -> str:
        return self.url.to_interval(self.traffic.scope, self.action, since, until, where)

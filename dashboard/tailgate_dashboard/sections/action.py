"""The sections about one action."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from tailgate_analysis.change import Finding
from tailgate_analysis.explain import (
    Traits,
    action_summary,
    breakdown,
    common_traits,
    over_time,
    overrun,
    series_query,
    step_summary,
)
from tailgate_analysis.selection import Attributes, Traffic, load_attributes
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import counted, show_value
from tailgate_analysis.traces import example_near
from tailgate_analysis.verdicts import action_status
from tailgate_budgets.model import percentile_key
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, Html, join, link, muted, notice, tag
from tailgate_dashboard.sections.panel import Panel
from tailgate_dashboard.url import Url

METRICS = {"duration": "Whole request", "ttft": "To the first token"}

_STEPS_AT_FIRST = 12
_FEWEST_FOR_TAILS = 100
_SHARES = {
    "error": "Errors",
    "rejected": "Rejected",
    "cancelled": "Cancelled",
    "cold": "Cold",
    "abandon": "Would have left",
}
_TOO_FEW = (
    "With so few requests, the higher percentiles are just the slowest ones. "
    "Widen the window or send more."
)


@dataclass(frozen=True)
class ActionSections:
    traffic: Traffic
    action: str
    metric: str
    palette: ui.Palette
    findings: Sequence[Finding]  # its own
    cached: Callable[[Hashable, Callable[[], Any]], Any]  # for this action alone
    url: Url | None = None  # a report has no links

    def figures(self) -> Html | None:
        actions = self.cached("summary", lambda: action_summary(self.traffic, [self.action]))
        if actions.is_empty():
            return None
        row, href = actions.row(0, named=True), self._requests(None)
        shown = {"Requests": link(href, f"{row['requests']:,}", href and " →")}
        times = {f"p{rank:g}": show_value(row[f"p{rank:g}_ms"]) for rank in HEADLINE_PERCENTILES}
        shares = {label: row[f"{name}_rate"] for name, label in _SHARES.items()}
        rates = {label: ui.show_fraction(x) for label, x in shares.items() if x is not None}
        warning = notice(_TOO_FEW) if row["requests"] < _FEWEST_FOR_TAILS else None
        return tag("div", ui.figures({**shown, **times, **rates}), warning)

    def budgets(self) -> Panel:
        own = action_status(self.traffic, self.action).own
        return Panel("Budgets", ui.BAR_KEY, body=ui.own_budgets(own)) if own else Panel()

    def where_time_goes(self) -> Panel:
        traffic, action, metric, url = self.traffic, self.action, self.metric, self.url
        title = "Where the time goes" + (" before the first token" if metric == "ttft" else "")
        flames = link(url.to("profile", action=action, of="slow"), "Flame graph →") if url else None
        how = ["Critical path of the requests near each percentile. ", flames]
        if (parts := self._breakdown()).is_empty():
            why = "These requests took no measurable time."
            if traffic.count(action) and not traffic.readable(action):
                why = "Retention has removed these requests, and rollups have no breakdown."
            return Panel(title, how, body=notice(why))
        examples = {}
        if url:
            near = self.cached(
                ("examples", metric),
                lambda: {r: example_near(traffic, action, r, metric) for r in self._ranks()},
            )
            examples = {rank: url.to_request(action, row) for rank, row in near.items() if row}
        ceilings = traffic.budgets.ceilings(action, metric)
        return Panel(title, how, body=ui.stacked_breakdown(parts, ceilings, self.palette, examples))

    def steps(self) -> Panel:
        url, traffic, action = self.url, self.traffic, self.action
        steps = self.cached("steps", lambda: step_summary(traffic, action))
        statuses = action_status(traffic, action).steps
        over = overrun(traffic, action, self.metric, self._breakdown())
        names = ui.ranked_steps(steps, statuses, over)
        shown = names if url and url["steps"] == "all" else names[:_STEPS_AT_FIRST]
        more = muted(f"And {counted(len(names) - len(shown), 'other step')}.")
        if url:
            more = link(url.but(steps="all"), f"Show all {len(names):,} steps", stay=True)
        how = "Percentiles are of wall time, in the requests where each ran, and do not add up."
        is_rough = steps.filter(pl.col("step").is_in(shown))["sampled"].any()
        sampled = "Means, and rows with an approximate count," if is_rough else "Means"
        answer = ui.overrun_sentence(over, self.palette) if over else None
        body = [
            ui.step_budgets(shown, steps, statuses, self.palette, over),
            tag("div.aside", more) if len(shown) < len(names) else None,
            self.sample_note(len(traffic.detail(action)), f"{sampled} come from"),
        ]
        return Panel("Steps", how, answer, body=body)

    def history(self, height: int = 400) -> Panel:
        traffic, action, metric, url = self.traffic, self.action, self.metric, self.url
        series = self.cached(
            ("series", metric), lambda: over_time(traffic, action, self._ranks(), metric)
        )
        if not series.starts:
            return Panel()
        how = f"{METRICS[metric]}, per {ui.show_width(series.width)}. Grey lines are releases."
        marks, href = charts.Annotations(traffic, action, metric, self.findings), None
        if url:
            how += " Drag to zoom, or click a point for its requests."
            marks.href, href = url.to_finding, partial(url.to_interval, traffic.scope, action)
        answer = None
        for rank, ceiling in list(marks.ceilings.items())[:1]:
            over, intervals = series.above(rank, ceiling)
            count = tag("b", f"{over or 'none'} of {counted(intervals, 'interval')}")
            answer = join(f"The {percentile_key(rank)} was above its budget in ", count, ".")
        query = series_query(traffic, action, series, metric)
        chart = charts.history_chart(series, marks, href, height)
        return Panel("Over time", how, answer, query, chart=chart, zooms=True)

    def attributes(self) -> Attributes:
        found: Attributes = self.cached(
            "attributes", lambda: load_attributes(self.traffic, self.action)
        )
        return found

    def traits(self) -> Traits:
        found: Traits = self.cached(
            "traits", lambda: common_traits(self.traffic, self.action, self.attributes())
        )
        return found

    def in_common(self, otherwise: Content = None) -> Panel:
        """`otherwise` shows where some requests are slow, and nothing marks them out."""
        found, url = self.traits(), self.url
        how, shown = None, otherwise if found.slow else None
        if found.traits:
            how = "Traits overlap, and need not be causes."
            shown = ui.traits_table(
                found,
                lambda trait: url.but(by=trait.attribute) if url else None,
                lambda trait: self._requests(trait.where(self.attributes())),
            )
        body = [shown, self.sample_note(found.requests, "Shares come from")]
        return Panel("What slow requests have in common", how, ui.traits_sentence(found), body=body)

    def sample_note(self, sampled: int, opening: str = "From") -> Html | None:
        """Says so if figures come from only some of the requests."""
        total = self.traffic.count(self.action)
        words = f"{opening} a sample of {sampled:,} of the {total:,} requests."
        return ui.footnote(words) if 0 < sampled < total else None

    def _requests(self, where: str | None) -> str | None:
        return self.url.to_requests(where, action=self.action) if self.url else None

    def _ranks(self) -> list[float]:
        ceilings = self.traffic.budgets.ceilings(self.action, self.metric)
        return sorted({*HEADLINE_PERCENTILES, *ceilings})

    def _breakdown(self) -> pl.DataFrame:
        found: pl.DataFrame = self.cached(
            ("breakdown", self.metric),
            lambda: breakdown(self.traffic, self.action, self._ranks(), self.metric),
        )
        return found

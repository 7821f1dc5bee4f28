"""Tries the text of a budgets file against stored traffic, without putting it in force."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

from tailgate_analysis.selection import MOST_IN_DETAIL, Selection, Source, Traffic
from tailgate_analysis.verdicts.judging import Status
from tailgate_analysis.verdicts.statuses import judge_exactly, statuses_of, worth_showing
from tailgate_budgets import Budget, parse

Period = tuple[datetime, datetime]

_MOST_PERIODS = 12
_REQUESTS_PER_PERIOD = 150
_LEAST_EARLIER_SHARE = 0.1  # of the window's requests; with less, its own parts say more
_TICK = timedelta(microseconds=1)


@dataclass(frozen=True)
class DryRunLine:
    """One budget's verdict over the window, and in each period unless it is a value's."""

    now: Status
    periods: list[Status]

    @property
    def breaches(self) -> int:
        return sum(status.verdict == "breach" for status in self.periods)

    @property
    def judged(self) -> int:
        return sum(status.verdict != "no_data" for status in self.periods)


class DryRun:
    """The periods are the windows before this one, or its own parts if little is older."""

    def __init__(self, source: Source, selection: Selection, text: str) -> None:
        budgets = parse(text.removeprefix("\ufeff"), path=source.budgets().path)
        source = Source(source.client, lambda: budgets)
        self.traffic = Traffic(source, replace(selection, at_most=MOST_IN_DETAIL))
        self._past, self.periods = _earlier_windows(self.traffic) or _own_parts(self.traffic)
        self._past.budgets = self.traffic.budgets
        self.uses_earlier_windows = self._past is not self.traffic
        self.actions = list(dict.fromkeys(line.action for line in self.traffic.budgets.lines))
        self._tried: dict[str, list[DryRunLine]] = {}

    def of(self, action: str) -> list[DryRunLine]:
        if action not in self._tried:
            declared = self.traffic.budgets.with_segments(action)
            self._tried[action] = [
                DryRunLine(now, self._in_periods(now.budget) if now.budget in declared else [])
                for now in worth_showing(statuses_of(self.traffic, action))
            ]
            self.traffic.forget_samples()
            self._past.forget_samples()
        return self._tried[action]

    def _in_periods(self, line: Budget) -> list[Status]:
        past = self._past.of_segment(line.segment)
        sample, whole = past.sample(line.action), past.filter(line.action)
        edges = np.array([[end.timestamp() * 1e6 for end in each] for each in self.periods])
        rows = np.searchsorted(sample.started_us, edges.round())
        return [
            judge_exactly(line, sample[first:last], past.reader, whole.between(*period))
            for (first, last), period in zip(rows, self.periods, strict=True)
        ]

    def breached_periods(self, actions: list[str]) -> tuple[int, int]:
        """In how many periods any of their budgets is breached, and how many have traffic."""
        columns = zip(
            *(line.periods for name in actions for line in self.of(name) if line.periods),
            strict=True,
        )
        verdicts = [{status.verdict for status in column} for column in columns]
        return sum("breach" in v for v in verdicts), sum(v != {"no_data"} for v in verdicts)

    @property
    def is_sampled(self) -> bool:
        """Whether some action is judged on a part of its requests."""
        both = (self.traffic, self._past)
        return any(traffic.sampled(action).is_sample for traffic in both for action in self._tried)

    def overlaps(self, origin: Period | None) -> tuple[bool, bool]:
        """Whether the window, and the periods, overlap the traffic that a proposal came from."""

        def overlap(traffic: Traffic) -> bool:
            extent = traffic.scope.extent
            return bool(origin and extent and extent[0] <= origin[1] and origin[0] <= extent[1])

        return overlap(self.traffic), overlap(self._past)


def _earlier_windows(traffic: Traffic) -> tuple[Traffic, list[Period]] | None:
    since, until = traffic.scope.since, traffic.scope.until
    if not (since and until) or (until - since).days > 3650 or since.year < 1970:
        return None
    edges = [since - (until - since) * back for back in range(_MOST_PERIODS, -1, -1)]
    past = Traffic(traffic.source, replace(traffic.selection, since=edges[0], until=since))
    extent = past.scope.extent
    if not extent or past.scope.requests < _LEAST_EARLIER_SHARE * traffic.scope.requests:
        return None
    return past, [(start, end) for start, end in pairwise(edges) if end > extent[0]]


def _own_parts(traffic: Traffic) -> tuple[Traffic, list[Period]]:
    if not (extent := traffic.scope.extent):
        return traffic, []
    busiest = traffic.scope.of(traffic.action_names[0]).requests
    count = min(max(busiest // _REQUESTS_PER_PERIOD, 1), _MOST_PERIODS)
    length = extent[1] + _TICK - extent[0]
    return traffic, list(pairwise(extent[0] + length * n / count for n in range(count + 1)))

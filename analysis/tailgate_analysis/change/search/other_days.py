"""Chooses what the requests after an edge are compared with, given the action's other days."""

from dataclasses import dataclass, replace

import numpy as np

from tailgate_analysis.change.difference import Question
from tailgate_analysis.change.matching.hours import (
    at_hours_of,
    between,
    days_like,
    length_us,
    whole_days,
)
from tailgate_analysis.change.search.contrasts import Contrast, level_of
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import DAY_US

_FEWEST = 50
_DAYS_TO_SPARE_ONE = 4
_WEEK_US = 7 * DAY_US


@dataclass(frozen=True)
class OtherDays:
    sample: Sample  # the searched requests' days and the week before, of all or a random part
    has_cycle: bool

    def contrast(self, plain: Contrast, question: Question, level_since_us: float) -> Contrast:
        """`level_since_us` is when the last change before the edge happened, if there was one."""
        before, after = plain.baseline, plain.candidate
        if self.has_cycle:
            earlier = between(self.sample, level_since_us, before.started_us[-1] + 1)
            matched = self.same_hours(earlier, after, question)
            if matched and self._is_level_unchanged(earlier, before, question):
                pooled = plain.pooled and at_hours_of(matched.candidate, plain.pooled[1])
                return replace(matched, pooled=(matched.baseline, pooled) if pooled else None)
        if length_us(before) < DAY_US <= length_us(after):
            alike = at_hours_of(before, after)
            is_matched = self.has_cycle and len(alike) >= _FEWEST
            return Contrast(before, alike, "same_hours") if is_matched else plain
        at = self.sample.started_us
        first = after.started_us[0] if length_us(before) >= DAY_US else before.started_us[0]
        earlier, later = self.sample[at < first], self.sample[at > after.started_us[-1]]
        # On a store's first day only the next can tell, as far as it has gone.
        repeated = between(after, 0, at[-1] - DAY_US)
        for others, candidate in ((earlier, after), (later, repeated)):
            usual = at_hours_of(before, others), at_hours_of(candidate, others)
            if min(map(len, usual)) >= _FEWEST:
                return replace(plain, candidate=candidate, usual=usual)
        return plain

    def same_hours(self, earlier: Sample, after: Sample, question: Question) -> Contrast | None:
        after = whole_days(after)
        days = days_like(after, earlier)
        if sum(map(len, days)) < _FEWEST:
            return None
        # One slow day may have been an incident, but a week has only one of each weekday.
        by_level = sorted((earlier[rows] for rows in days), key=lambda day: level_of(day, question))
        slowest_is_usual = len(days) < _DAYS_TO_SPARE_ONE or (
            abs(after.started_us[0] - by_level[-1].started_us[0] - _WEEK_US) < DAY_US / 2
        )
        slow_day = by_level[-1 if slowest_is_usual else -2]
        return Contrast(earlier[np.concatenate(days)], after, "same_hours", slow_day=slow_day)

    def had(self, after: Sample, question: Question) -> bool:
        """Whether earlier days were as slow at these hours, as weekdays are before a weekend."""
        earlier = between(self.sample, 0, after.started_us[0])
        matched = self.same_hours(earlier, after, question) if self.has_cycle else None
        return bool(
            matched and matched.results([question])[question].comparison.verdict != "regression"
        )

    def _is_level_unchanged(self, earlier: Sample, before: Sample, question: Question) -> bool:
        """Days from before the searched requests may hold a change that the search has not seen."""
        if earlier.started_us[0] >= before.started_us[0] - DAY_US / 24:
            return True
        last = between(before, before.started_us[-1] - DAY_US / 2, np.inf)
        check = self.same_hours(between(earlier, 0, last.started_us[0]), last, question)
        if check is None or not check.has_same_load:
            return True
        result = replace(check, slow_day=None).results([question])[question]
        return result.comparison.verdict not in ("regression", "improvement")

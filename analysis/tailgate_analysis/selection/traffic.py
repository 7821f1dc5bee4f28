"""The requests of one selection: resolved once, read once, and kept."""

import threading
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar, cast

import polars as pl

from tailgate_analysis.selection.budgets import BudgetsInForce, budgets_in_force, measures_for
from tailgate_analysis.selection.loading import ALL_STEP_VALUES, load_sample
from tailgate_analysis.selection.rollups import load_rollups, width_for_sections
from tailgate_analysis.selection.sample import Sample
from tailgate_analysis.selection.sampling import SamplingFault, sampling_fault
from tailgate_analysis.selection.scope import MOST_EXACT, Scope, Selection, resolve, window_start
from tailgate_analysis.selection.source import Source, store_notes
from tailgate_analysis.stats import FEWEST_FOR_CUT
from tailgate_analysis.text import ScaledCount, as_typed, counted, listed
from tailgate_budgets import ActionBudget, TailgateError
from tailgate_sql.read import ChartQueries, Filter, Measure, is_plain

MOST_IN_DETAIL = 40_000
_INTERVALS = 64
_MOST_SHARED_NAMES = 3
_MOST_CHECKED_FOR_SAMPLING = 12

_T = TypeVar("_T")


class Traffic:
    """Keeps what it has loaded, so make a new one to see newer requests."""

    def __init__(self, source: Source, selection: Selection, scope: Scope | None = None) -> None:
        self.declarations = source.budgets()
        written = (selection.where, *(part.where for part in self.declarations.parts()))
        are_plain = source.is_plain and all(map(is_plain, filter(None, written)))
        self.source = Source(source.client, lambda: self.declarations, are_plain)
        self.reader, self.selection = self.source.reader, selection
        self.scope = scope or resolve(self.source, selection)
        self.segment: str | None = None  # of each action that has it; see `of_segment`
        self._has_usual_window = scope is None and selection.has_usual_window
        self._samples: dict[Hashable, Sample] = {}
        self._segments: dict[str, Traffic] = {}
        self._results: dict[Hashable, Any] = {}
        self._loading = threading.Lock()

    def of_segment(self, segment: str | None) -> "Traffic":
        """The same traffic, in which an action's requests are only those of that segment."""
        if segment is None:
            return self
        if segment not in self._segments:
            part = Traffic(self.source, self.selection, self.scope)
            part.segment, part.budgets = segment, self.budgets
            part._has_usual_window = self._has_usual_window
            self._segments[segment] = part
        return self._segments[segment]

    @cached_property
    def _stated(self) -> dict[str, ActionBudget]:
        return self.declarations.for_actions(self.action_names)

    @cached_property
    def budgets(self) -> BudgetsInForce:
        in_force = budgets_in_force(self.source, self.scope.environment, self._stated)
        if not self.scope.load_run:
            return in_force
        # A generator's requests are in no segment.
        driven = [line for name in self.action_names for line in in_force.of(name)]
        return BudgetsInForce(driven, in_force.loosened)

    @cached_property
    def action_names(self) -> list[str]:
        """The actions that have requests, busiest first."""
        totals = self.scope.counts.group_by("action").agg(pl.col("requests").sum())
        return totals.sort(-pl.col("requests"), "action")["action"].to_list()

    def only_action(self) -> str:
        """The action that is selected, or the only one there is."""
        if not (names := self.action_names):
            raise TailgateError(" ".join(self.scope.caveats))
        if len(names) > 1:
            raise TailgateError(f"name one action with --action; there are: {listed(names)}")
        return names[0]

    def options(self, action: str) -> ActionBudget:
        """In a segment, the action's unless the segment has its own. Conditions add up instead."""
        options = self._stated.get(action) or ActionBudget()
        if self.segment not in options.segments:
            return options
        own = options.segments[self.segment]
        stated = {name: getattr(own, name) for name in own.model_fields_set | {"per", "segments"}}
        return options.model_copy(update=stated)

    def origin(self, action: str) -> str:
        """Where a message should send the reader to change the action's budget."""
        file = self.options(action).file or self.declarations.path or "the budgets file"
        segment = f"the segment {self.segment!r} of " if self.segment else ""
        return f"{segment}the action {action!r} in {file}"

    def own_window_ms(self, action: str) -> float | None:
        """An action's window replaces the file's, but not one that was asked for."""
        return self.options(action).window_ms if self._has_usual_window else None

    @cached_property
    def shared_names(self) -> dict[str, list[str]]:
        """The actions that several services answer, unless their budget tells them apart."""
        several = self.scope.counts.filter(pl.col("service").n_unique().over("action") > 1)
        services = dict(several.group_by("action").agg(pl.col("service").unique().sort()).rows())
        return {
            action: services[action]
            for action in self.action_names
            if action in services and not self._tells_services_apart(action)
        }

    def _tells_services_apart(self, action: str) -> bool:
        options = self.options(action)
        return bool(options.service) or "service" in options.per

    def leaves_out_cold(self, action: str) -> bool:
        return (self.options(action).cold_starts or self.declarations.cold_starts) == "exclude"

    def filter(self, action: str) -> Filter:
        """Every request that the action's budgets apply to."""
        return self._narrowed(action).filter

    def count(self, action: str) -> int:
        """How many those are."""
        return self._narrowed(action).requests

    def readable(self, action: str) -> int:
        """How many of them retention has left."""
        return self.count(action) - self._narrowed(action).expired

    def scaled(self, action: str, count: int, chosen: Filter, looked_at: int) -> int:
        """What a count among `looked_at` of its requests, read with `chosen`, is among them all."""
        if not chosen.is_sample:
            return count
        return ScaledCount(round(count * self.readable(action) / max(looked_at, 1)))

    def in_all(self, action: str, count: int, sample: Sample) -> int:
        return self.scaled(action, count, sample.filter, sample.count())

    def _narrowed(self, action: str) -> Scope:
        return self.remember(("filter", action), lambda: self._narrow(action))

    def _narrow(self, action: str) -> Scope:
        whole, options = self.scope.of(action), self.options(action)
        chosen = whole.filter
        if (window_ms := self.own_window_ms(action)) and chosen.until:
            chosen = chosen.between(window_start(chosen.until, window_ms), chosen.until)
        if not self.scope.load_run:  # its requests are the generator's, whatever service answered
            if options.service:
                chosen = chosen.where(service=options.service)
            outer = self._stated.get(action, options).where
            for where in dict.fromkeys(filter(None, (outer, options.where))):
                origin = f"`where` of {self.origin(action)}"
                chosen = chosen.where(self.reader.checked(where, origin))
            if self.leaves_out_cold(action):
                chosen = chosen.where(cold_start=False)
        return whole if chosen is whole.filter else whole.changed_to(chosen, self.reader)

    def is_rolled_up(self, action: str) -> bool:
        """Whether its figures come from rollups: it has many requests, or only they have some."""
        return self._narrowed(action).needs_rollups and self.reader.has_rollups(self.filter(action))

    def rollups(
        self, action: str, measures: Sequence[Measure], width: timedelta | None = None
    ) -> dict[Measure, Sample]:
        """In intervals of `width`, or else in those that suit a verdict."""
        width = width or self.remember(("width", action), lambda: self._width(action))
        missing = [each for each in measures if (action, each, width) not in self._samples]
        if missing:
            releases = self.scope.releases(action)
            found = load_rollups(self.reader, self.filter(action), missing, width, releases)
            self._samples |= {(action, each, width): found[each] for each in missing}
        return {each: self._samples[action, each, width] for each in measures}

    def _width(self, action: str) -> timedelta:
        first, last = self._narrowed(action).extent or (datetime.min, datetime.min)
        return width_for_sections(self.reader, self.filter(action), last - first, _INTERVALS)

    def measured(
        self, action: str, metric: str = "duration", width: timedelta | None = None
    ) -> Sample:
        """All its requests with that metric, one by one or as rollups."""
        if not self.is_rolled_up(action):
            return self.sample(action)
        return self.rollups(action, [(None, metric)], width)[None, metric]

    def sampled(self, action: str, most: int | None = None) -> Filter:
        """At most about so many of those, and no more than the selection allows."""
        limit = min(filter(None, (most, self.selection.at_most)), default=None)
        return self.filter(action).sampled(self.readable(action), limit)

    def sample(self, action: str, most: int = MOST_IN_DETAIL) -> Sample:
        """Its requests, or about `most` of them if rollups stand for the whole."""
        return self.requests(action, most if self.is_rolled_up(action) else None)

    def requests(self, action: str, most: int | None = None) -> Sample:
        """Of many requests, only budgeted steps come along, by wall time."""
        if (chosen := self.sampled(action, most)) == self.sampled(action, MOST_IN_DETAIL):
            return self.detail(action)
        return self.load(action, chosen)

    def detail(self, action: str, most: int | None = None) -> Sample:
        """Its requests with everything about their steps; a part of them if they are many."""
        return self.load(action, self.sampled(action, most or MOST_IN_DETAIL), ALL_STEP_VALUES)

    def load(self, action: str, chosen: Filter, step_values: tuple[str, ...] = ()) -> Sample:
        """Some of its requests, with what its budgets need."""
        with self._loading:
            if (key := (chosen, step_values)) not in self._samples:
                lines = self.budgets.of(action, self.segment)
                measures = measures_for(lines, has_steps=bool(step_values))
                releases, count = self.scope.releases(action), self.readable(action)
                self._samples[key] = load_sample(
                    self.reader, chosen, step_values, releases, measures, count
                )
            return self._samples[key]

    def forget_samples(self) -> None:
        with self._loading:
            self._samples.clear()
        for part in list(self._segments.values()):
            part.forget_samples()

    def remember(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """A small result, computed once."""
        if key not in self._results:
            self._results[key] = compute()
        return cast(_T, self._results[key])

    def as_options(self) -> list[str]:
        """The arguments with which a command selects the same requests."""
        chosen, scope = self.selection, self.scope
        options = {"release": chosen.release, "environment": chosen.environment}
        options |= {"load-run": scope.load_run, "where": chosen.where}
        if chosen.since or chosen.last or chosen.until:
            options["since"] = as_typed(scope.since) if scope.since else "all"
            options["until"] = as_typed(scope.until) if scope.until else None
        return [word for name, value in options.items() if value for word in (f"--{name}", value)]

    def chart_queries(self, action: str) -> ChartQueries:
        return ChartQueries(self.filter(action), self.sample(action).weights is not None)

    @cached_property
    def sampling_faults(self) -> list[SamplingFault]:
        """Of the busiest actions. A load generator records every request."""
        actions = [] if self.scope.load_run else self.action_names[:_MOST_CHECKED_FOR_SAMPLING]
        rules, _ = self.reader.rules()
        found = (
            sampling_fault(self.reader, each.filter.sampled(count, MOST_IN_DETAIL), name, rules)
            for name in actions
            if (count := (each := self.scope.of(name)).requests - each.expired) >= FEWEST_FOR_CUT
        )
        return list(islice(filter(None, found), _MOST_SHARED_NAMES))

    @cached_property
    def rolled_up(self) -> list[str]:
        """The actions whose figures come from rollups."""
        totals = self.scope.counts.group_by("action").agg(pl.col("requests", "expired").sum())
        likely = totals.filter((pl.col("requests") > MOST_EXACT) | (pl.col("expired") > 0))
        return [name for name in likely["action"].sort() if self.is_rolled_up(name)]

    @property
    def method(self) -> str | None:
        """How its figures were made, unless from every request."""
        if not self.rolled_up:
            return None
        gone = (
            f" They include {counted(self.scope.expired, 'request')} past retention, which "
            "breakdowns, scores, comparisons and the search for regressions leave out."
        )
        return (
            f"Verdicts and percentiles of {listed(self.rolled_up, _MOST_SHARED_NAMES)} come from "
            "rollups, which round up by at most 1%, and their breakdowns and causes from a random "
            f"sample. Counts are true counts.{gone if self.scope.expired else ''} --exact reads "
            "every stored request."
        )

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting any figure here."""
        notes = [*self.scope.notes, *store_notes(self.source)]
        notes += (f"{fault.what}. {fault.advice}" for fault in self.sampling_faults)
        for action, services in list(self.shared_names.items())[:_MOST_SHARED_NAMES]:
            notes.append(
                f"The services {listed(services)} share the action name {action!r} and are judged "
                'together; per = ["service"] in its budget also judges them apart.'
            )
        return [*notes, *filter(None, [self.method])]

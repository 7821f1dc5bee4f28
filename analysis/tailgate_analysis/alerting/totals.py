"""Latency histograms that only grow, as Prometheus's do, with a recent trace in each bucket."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from tailgate_analysis.selection import REAL_TRAFFIC, Source
from tailgate_analysis.stats import Floats
from tailgate_budgets import Budgets
from tailgate_sql.read import Filter, Reader, one_of

# Each is an edge of the rollups too, so the counts are exact.
EDGES_MS = (
    *(1, 2, 5, 10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000),
    *(7500, 10_000, 20_000, 30_000, 60_000, 120_000, 300_000),
)
MOST_HISTOGRAMS = 300

_NEWEST, _SLOWEST, _LATELY = 500, 100, timedelta(minutes=5)
_OF_AN_EXAMPLE = (
    *("action", "environment", "trace_id", "started_at", "duration_ms", "ttft_ms"),
    *("step_ids", "step_critical", "step_overlap"),
)


class Key(NamedTuple):
    action: str
    environment: str | None
    metric: str
    step: str | None


class Example(NamedTuple):
    started_at: datetime
    trace_id: str
    ms: float


@dataclass
class _Period:
    """Its figures are the cumulative counts, then the sum. A late span may lower one for a time."""

    chosen: Filter
    rest_per_work: float
    due: float = 0
    highest: dict[Key, Floats] = field(default_factory=dict)

    def update(self, reader: Reader, actions: list[str]) -> None:
        began = time.monotonic()
        rows = reader.coarse_histograms(self.chosen.where(one_of("action", actions)), EDGES_MS)
        grouped = rows.group_by(*Key._fields).agg("edge", "weight", pl.sum("ms"))
        for *key, edges, weights, ms in grouped.rows():
            now = np.append(np.bincount(edges, weights, len(EDGES_MS) + 1).cumsum(), ms)
            self.highest[Key(*key)] = np.maximum(now, self.highest.get(Key(*key), 0))
        self.due = began + self.rest_per_work * (time.monotonic() - began)


class Totals:
    """Of all real traffic in the store, so that a restart or a replica gives the same counts."""

    def __init__(self, source: Source) -> None:
        self._source = source
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        split = today - timedelta(days=1)
        # Apart, so that what retention removes from the old does not hide the growth of the new.
        self._old = _Period(REAL_TRAFFIC.between(None, split), 200)
        self._new = _Period(REAL_TRAFFIC.between(split, None), 10)
        self._actions: list[str] = []
        self.histograms: dict[Key, Floats] = {}
        self.examples: dict[tuple[Key, int], Example] = {}  # by bucket
        self.left_out = 0

    def update(self) -> None:
        if time.monotonic() < self._new.due:
            return
        reader, budgets = self._source.reader, self._source.budgets()
        counts = reader.counts(REAL_TRAFFIC, ["action"]).sort("requests", "action", descending=True)
        names = list(dict.fromkeys([*self._actions, *counts["action"]]))
        budgeted = _budgeted(budgets, names)
        actions = sorted(names, key=lambda name: (name, None) not in budgeted)[:MOST_HISTOGRAMS]
        if not actions:
            return
        if actions != self._actions or time.monotonic() >= self._old.due:
            self._old.update(reader, actions)
        self._new.update(reader, actions)
        old, new = self._old.highest, self._new.highest
        every = {key: np.add(old.get(key, 0), new.get(key, 0)) for key in {**old, **new}}

        def rank(key: Key) -> tuple[bool, bool, bool, float]:
            is_minor = (key.action, key.step) not in budgeted
            return is_minor, key not in self.histograms, bool(key.step), -every[key][-2]

        self.histograms = {key: every[key] for key in sorted(every, key=rank)[:MOST_HISTOGRAMS]}
        self.left_out = len(every) - len(self.histograms) + len(names) - len(actions)
        self._actions = actions
        for key, example in sorted(self._recent(reader), key=lambda pair: pair[1]):
            if key in self.histograms:
                self.examples[key, int(np.searchsorted(EDGES_MS, example.ms))] = example

    def _recent(self, reader: Reader) -> Iterator[tuple[Key, Example]]:
        now, steps = datetime.now(UTC), reader.step_names()
        for since, order, most in (
            (self._new.chosen.since, "-started_at", _NEWEST),
            (now - _LATELY, "-duration_ms", _SLOWEST),
        ):
            chosen = REAL_TRAFFIC.between(since, now)
            rows = reader.requests(chosen, *_OF_AN_EXAMPLE, order_by=[order], limit=most).rows()
            for action, environment, trace_id, began, duration, ttft, *of_steps in rows:
                times: dict[tuple[str, str | None], float | None] = {
                    ("duration", None): duration,
                    ("ttft", None): ttft,
                }
                for step, critical, overlap in zip(*of_steps, strict=True):
                    times["duration", steps.get(step, "")] = (critical + (overlap or 0)) / 1e6
                for what, ms in times.items():
                    if ms is not None:
                        yield Key(action, environment, *what), Example(began, trace_id, ms)


def _budgeted(budgets: Budgets, actions: list[str]) -> set[tuple[str, str | None]]:
    lines = [line for each in budgets.for_actions(actions).values() for line in each.all_lines()]
    return {(line.action, step) for line in lines for step in (line.step, None)}

"""Calls that are each quick, but that a request makes one after another."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from tailgate_analysis.stats import Ints
from tailgate_analysis.text import show_value
from tailgate_analysis.whatif.arrays import outermost
from tailgate_analysis.whatif.prediction import Study
from tailgate_analysis.whatif.replay import REMAINDERS

_FEWEST_REPEATS = 3
_LEAST_SHARE = 0.02  # of the requests
_LEAST_TIME = 0.05  # of those requests' time
_MOST_SHOWN = 3


@dataclass(frozen=True)
class Pattern:
    kind: Literal["chain", "repeat"]
    step: str | None
    share: float  # of the requests; the other figures are about those
    calls: int  # the median
    most_calls: int
    call_ms: float  # the mean
    total_ms: float

    @property
    def words(self) -> str:
        count = f"{self.calls}" + f" (up to {self.most_calls})" * (self.most_calls > self.calls)
        made = f"call {self.step} {count} times" if self.step else f"make {count} model calls"
        advice = "Batch them, or run them together" if self.step else "Merge or skip one"
        return (
            f"{self.share:.0%} of requests {made} one after another: {show_value(self.call_ms)} "
            f"each, {show_value(self.total_ms)} in all. {advice}."
        )


def patterns(study: Study) -> list[Pattern]:
    replay, calls = study.replay, study.model_calls.node
    in_a_call = replay.within(np.isin(np.arange(replay.size), calls))
    repeats = []
    for step, node in replay.nodes_by_step.items():
        node = node[~in_a_call[node] & ~replay.waits[node]]
        is_often = np.bincount(replay.request[node]).max(initial=0) >= _FEWEST_REPEATS
        if is_often and step not in REMAINDERS:
            entries = node[outermost(replay.parent, replay.is_step(step))[node]]
            repeats += _in_a_row(study, step, entries, _FEWEST_REPEATS)
    repeats.sort(key=lambda each: -each.share * each.total_ms)
    return _in_a_row(study, None, calls, 2) + repeats[:_MOST_SHOWN]


def _in_a_row(study: Study, step: str | None, node: Ints, fewest: int) -> list[Pattern]:
    replay = study.replay
    node = node[replay.structure.live[node] & np.isin(replay.request[node], replay.judged)]
    length = pl.col("end") - pl.col("start")
    earlier = pl.col("end").cum_max().shift(fill_value=0).over("request")
    runs = (
        replay.nodes.select("request", "start", "end")[node]
        .sort("request", "start", "end")
        .with_columns(
            calls=pl.col("start") + length / 10 >= earlier,
            ns=(pl.col("end") - pl.max_horizontal("start", earlier)).clip(0),
        )
        .group_by("request")
        .agg(pl.sum("calls", "ns"))
        .filter(pl.col("calls") >= fewest)
    )
    request, calls, ns = runs.cast(pl.Int64).to_numpy().T
    share = len(runs) / len(replay.judged)
    if share < _LEAST_SHARE or ns.sum() <= _LEAST_TIME * replay.length[request].sum():
        return []
    counts = int(np.median(calls)), int(calls.max())
    times = float(ns.sum() / calls.sum() / 1e6), float(ns.mean() / 1e6)
    return [Pattern("repeat" if step else "chain", step, share, *counts, *times)]

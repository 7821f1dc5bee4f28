"""Tries a usual setting of each lever that applies, and sorts them by what they recover."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from tailgate_analysis.stats import percentile as percentile_of
from tailgate_analysis.text import show_value
from tailgate_analysis.whatif.levers import Lever
from tailgate_analysis.whatif.patterns import Pattern, patterns
from tailgate_analysis.whatif.prediction import Line, Prediction, Study
from tailgate_analysis.whatif.replay import REMAINDERS
from tailgate_budgets import Budget, TailgateError

_MOST_STEPS = 6
_USUALLY = 0.9
_WORTH_LISTING = 0.005  # of the percentile
# Each of these needs what the one before it gives, so none is offered to run beside another.
_PIPELINE = ("embed", "ann_search", "rerank", "llm", "post_processing")
_GATES = ("auth", "cache", "queue", "prefill", "reasoning", "decode", *REMAINDERS)


@dataclass(frozen=True)
class Ranking:
    now: Prediction
    levers: list[Prediction]  # the largest gain first
    patterns: list[Pattern]
    streaming: Prediction | None  # it moves the first token, so it is not ranked with the rest

    @property
    def summary(self) -> str:
        line, budget = self.now.line, self.now.line.after.budget
        ceiling = f" against a budget of {show_value(budget.target)}" if line.verdict else ""
        opening = f"{budget.label} is {show_value(line.observed_ms)}{ceiling}."
        if not self.levers:
            return f"{opening} No single lever recovers a noticeable part of it."
        best = self.levers[0]
        gain = f"{best.levers[0].words}: that recovers most, {show_value(recoverable(best.line))}."
        if line.verdict in (None, "ok"):
            return f"{opening} {gain}"
        enough = sum(each.line.verdict == "ok" for each in self.levers)
        outlook = (
            f"{enough} of these levers would meet the budget alone."
            if enough
            else "None is sure to meet the budget alone; combine them."
        )
        return f"{opening} {gain} {outlook}"

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "lever": each.levers[0].words,
                "option": each.levers[0].option,
                "recoverable_ms": recoverable(each.line),
                **each.line.as_row(),
                "assumptions": each.assumptions,
            }
            for each in self.levers
        ]

    def as_row(self) -> dict[str, Any]:
        return self.now.as_row() | {
            "summary": self.summary,
            "ranking": self.rows(),
            "patterns": [asdict(each) | {"summary": each.words} for each in self.patterns],
            "streaming": self.streaming and self.streaming.line.as_row(),
        }


def recoverable(line: Line) -> float:
    return -(line.change_ms or 0)


def rank(study: Study, metric: str | None = None, percentile: float | None = None) -> Ranking:
    now, found = study.predict([], metric, percentile, other_budgets=False), patterns(study)
    budget = now.line.after.budget

    def tried(lever: Lever, metric: str) -> Prediction | None:
        with suppress(TailgateError):  # it does not apply to these requests
            prediction = study.predict([lever], metric, budget.percentile, other_budgets=False)
            if recoverable(prediction.line) > _WORTH_LISTING * prediction.line.observed_ms:
                return prediction
        return None

    levers = [*_halved_steps(study, budget), *_others(study)]
    levers += [Lever("parallel", each.step) for each in found if each.step]
    streaming = tried(Lever("stream"), "ttft")
    ranked = [each for lever in levers if (each := tried(lever, budget.metric))]
    if streaming and streaming.line.after.budget == budget:
        ranked, streaming = [*ranked, streaming], None
    return Ranking(now, sorted(ranked, key=lambda each: -recoverable(each.line)), found, streaming)


def _halved_steps(study: Study, budget: Budget) -> Iterator[Lever]:
    """The steps that take the most time of their own in slow requests."""
    replay, values = study.replay, study.replay.sample.metric(budget.metric)
    edge = percentile_of(values, max(2 * (budget.percentile or 0) - 105, 1)) or 0
    slow = np.isin(replay.request, replay.judged[values >= edge]) & replay.structure.live
    if budget.metric == "ttft":
        slow &= replay.start < replay.structure.times[2 * replay.size + replay.request] - 1e6
    own = replay.own_ns * slow * ~replay.waits
    totals = {step: own[node].sum() for step, node in replay.nodes_by_step.items()}
    for step in sorted(totals, key=lambda step: -totals[step])[:_MOST_STEPS]:
        inside = own[replay.within(replay.is_step(step))].sum()
        is_container = step not in REMAINDERS and totals[step] < 0.9 * inside
        yield Lever("scale", step + ":self" * bool(is_container), 0.5)


def _others(study: Study) -> Iterator[Lever]:
    replay, calls = study.replay, study.model_calls
    yield from (Lever("no-reasoning"), Lever("no-cold-starts"))
    yield from (Lever("slots", queue.step, 1, adds=True) for queue in study.queues.modelled)
    if "decode" not in replay.steps:
        yield Lever("shorten-output", value=0.5)
    if usual := percentile_of(calls.visible, 75):
        yield Lever("max-tokens", value=float(f"{usual:.2g}"))
    if prompt := np.nansum(calls.prompt):
        yield Lever("prefix-hit-rate", value=_halfway(calls.cached.sum() / prompt))
    if len(hits := replay.requests.filter("judged")["cache_hit"].drop_nulls()):
        yield Lever("cache-hit-rate", value=_halfway(hits.to_numpy().mean()))
    yield from _neighbours(study)


def _halfway(rate: float) -> float:
    return round(float(1 + rate) / 2, 2)


def _neighbours(study: Study) -> Iterator[Lever]:
    """The two steps in a row that would overlap the most."""
    replay = study.replay
    step, before = pl.col("step"), pl.col("step").shift()
    length = pl.col("end") - pl.col("start")
    pairs = (
        replay.nodes.select("parent", "step", "start", "end")
        .filter(replay.of_action & replay.structure.live & ~replay.waits, ~step.is_in(_GATES))
        .sort("parent", "start")
        .with_columns(calls=pl.len().over("step"))
        .with_columns(before=before, overlap=pl.min_horizontal(length, length.shift()))
        .filter(
            pl.col("parent") == pl.col("parent").shift(),
            pl.col("start") >= pl.col("end").shift(),
            step != before,
            ~step.is_in(_PIPELINE[2:]) & (before != "llm"),
            ~(step.is_in(_PIPELINE) & before.is_in(_PIPELINE)),
        )
        .group_by("before", "step")
        .agg(pl.sum("overlap"), in_a_row=pl.len() / pl.first("calls"))
        .filter(pl.col("in_a_row") > _USUALLY)
        .sort("overlap", "before", "step", descending=True)
    )
    yield from (Lever("parallel", f"{a},{b}") for a, b, *_ in pairs.head(1).rows())

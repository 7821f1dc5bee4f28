"""A queue or a batch that another action's requests have filled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tailgate_analysis.change.causes.batching import batch_of, running_beside
from tailgate_analysis.change.causes.explanation import is_pause, with_steps
from tailgate_analysis.change.causes.factors import is_wait
from tailgate_analysis.change.causes.growth import Growth, mean_growth
from tailgate_analysis.change.causes.sides import Requests
from tailgate_analysis.change.model import Comparison, StepChange
from tailgate_analysis.selection import load_more, load_sample
from tailgate_analysis.stats import SECTIONS, Floats
from tailgate_sql.read import Filter, any_of, equal, ran_step

_MOST_REQUESTS = 100_000
_MOST_STRETCHES = 60
_MOST_SOURCES = 20
_NOTABLE = 0.1  # of the change
_MORE_WORK = 0.1  # of all that the queue served before
_SIMILAR_WAIT = 0.25  # those in one queue wait about as long


def with_other_actions(comparison: Comparison, *sides: Requests) -> Comparison:
    least = _NOTABLE * abs(comparison.change_ms or 0)
    # Waits come in bursts, so a regression may lie in one whose mean did not surely grow.
    is_worse = comparison.verdict == "regression"
    steps = [
        _explained(comparison.action, step, sides)
        if step.change_ms > least and (step.cause or is_worse)
        else step
        for step in comparison.steps
    ]
    return comparison if steps == comparison.steps else with_steps(comparison, steps)


@dataclass(frozen=True)
class _Users:
    """The requests of any action that ran a step while a side's did, on its service or model."""

    side: Requests
    step: str

    @cached_property
    def stretches(self) -> tuple[tuple[int, int], ...]:
        started = self.side.sample.started_us
        parts = np.split(started, np.flatnonzero(is_pause(np.diff(started) / 1e6)) + 1)
        longest = sorted(parts, key=len)[-_MOST_STRETCHES:]
        return tuple(sorted((int(part[0]), int(part[-1]) + 1) for part in longest))

    @cached_property
    def filter(self) -> Filter:
        reader = self.side.reader
        own = load_more(reader, self.side.sample, "service", "environment", "model")
        sources = own.drop("row").unique(maintain_order=True).head(_MOST_SOURCES).rows()
        shares = [equal(service=service, environment=where) for service, where, _ in sources]
        shares += [equal(model=model, environment=where) for _, where, model in sources if model]
        chosen = Filter(runs=self.stretches).where(any_of(*shares), ran_step(self.step))
        return chosen.sampled(reader.count(chosen), _MOST_REQUESTS)

    @cached_property
    def rows(self) -> pl.DataFrame:
        (step_ms,) = self.side.reader.measures([(self.step, "duration")])
        columns = ("action", "started_us", "duration", "weight")
        return self.side.reader.requests(self.filter, *columns, step_ms=step_ms)

    def per_second(self, action: str, amount: pl.Expr) -> Floats:
        """In each of some equal sections of the side's time."""
        rows = self.rows.filter(action=action)
        first, last = np.transpose(self.stretches)
        ends = (last - first).cumsum()
        started = rows["started_us"].to_numpy()
        stretch = np.searchsorted(first, started, "right") - 1
        clock = (started - last[stretch] + ends[stretch]) / ends[-1]
        amounts = rows.select(amount * pl.col("weight")).to_series().to_numpy()
        totals = np.histogram(clock, SECTIONS, (0, 1), weights=amounts)[0]
        return np.asarray(totals / self.filter.share / (ends[-1] / 1e6 / SECTIONS), np.float64)


def _explained(action: str, step: StepChange, sides: tuple[Requests, ...]) -> StepChange:
    waits = is_wait(step.step)
    if not waits and (step.step, step.cause) != ("decode", "slower"):
        return step
    users = [_Users(side, step.step) for side in sides]
    others = users[1].rows.filter(pl.col("action") != action)["action"]
    if others.is_empty():
        return step

    def growth(name: str, amount: pl.Expr) -> Growth:
        return mean_growth([each.per_second(name, amount) for each in users])

    work = pl.col("duration") - pl.col("step_ms") if waits else pl.col("step_ms")
    busiest = others.value_counts().sort("count", "action").tail(_MOST_SOURCES)["action"]
    loads, own = {name: growth(name, work) for name in busiest}, growth(action, work)
    other = max(loads, key=lambda name: loads[name].after - loads[name].before)
    added = loads[other].after - loads[other].before
    served = own.before + sum(load.before for load in loads.values())
    if not loads[other].size or added < _MORE_WORK * served:
        return step
    rate = growth(other, pl.lit(1))
    rates = f"{rate.before:.3g} to {rate.after:.3g} requests a second"
    if not waits:
        batch = _fuller_batch(users) if rate.size else None
        reason = f"{batch}, under more load from {other} ({rates})"
        return replace(step, cause="more_load", reason=reason) if batch else step
    theirs, ours = (
        np.mean(users[1].rows.filter(action=name)["step_ms"].to_numpy()) for name in (other, action)
    )
    if added < own.after - own.before or theirs < _SIMILAR_WAIT * ours:
        return step
    if not rate.size:
        # Its requests hold the queue for longer. If ours do too, the fault is in what both call.
        if step.cause == "knock_on":
            return step
        rates += ", each holding it for longer"
    reason = f"grew under more load from {other}, which shares it ({rates})"
    return replace(step, cause="more_load", reason=reason, behind=None)


def _fuller_batch(users: list[_Users]) -> str | None:
    running = [
        running_beside(each.side.sample, load_sample(each.side.reader, each.filter))
        / each.filter.share
        for each in users
    ]
    walls = [each.side.times(each.step, "wall") for each in users]
    tokens = [
        np.nan_to_num(each.side.sample.output_tokens.astype(float)) * (wall > 0)
        for each, wall in zip(users, walls, strict=True)
    ]
    batch = batch_of(running, walls, tokens)
    return batch.reason if batch and batch.explains else None

"""An action's recorded requests, to run again with other times for some of their parts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_analysis.selection import ALL_STEP_VALUES, Sample, Traffic
from tailgate_analysis.stats import Flags, Floats, Ints
from tailgate_analysis.text import listed, nearest_name
from tailgate_analysis.whatif.arrays import nearest, outermost
from tailgate_analysis.whatif.recording import MOST_REQUESTS, record
from tailgate_analysis.whatif.schedule import Schedule
from tailgate_analysis.whatif.structure import infer
from tailgate_budgets import TailgateError
from tailgate_sql.read import in_traces

# These steps are only the time that their spans spend around other work.
REMAINDERS = ("other", "network", "outside_engine")
GENERATING = ("chat", "text_completion", "generate_content", "llm")  # a model call's operations


@dataclass
class Edit:
    """What is to be different. Arrays have a row for each node."""

    factor: Floats  # on its own time
    extra_ns: Floats  # added at its end
    schedule: Schedule


class Replay:
    """`sample` holds the judged requests by start, and results come in that order."""

    def __init__(self, traffic: Traffic, action: str, most: int = MOST_REQUESTS) -> None:
        self.traffic, self.action = traffic, action
        recording = record(traffic, action, most)
        self.requests, self.nodes = recording.requests, recording.nodes
        self.structure = infer(recording)
        self.size = len(self.nodes)
        self.parent: Ints = self.nodes["parent"].to_numpy()
        self.request: Ints = self.nodes["request"].to_numpy()
        self.start, self.end = np.split(self.structure.times[: 2 * self.size], 2)
        self.length: Floats = self.end - self.start
        self.gaps = self.structure.schedule.gaps(self.structure.times)
        self.of_action: Flags = (self.requests["action"] == action).to_numpy()[self.request]
        self.sample, self.judged = self._judged()

    def _judged(self) -> tuple[Sample, Ints]:
        traffic, keys = self.traffic, ["started_us", "span"]
        ours = self.requests.with_row_index("request").filter("judged")
        chosen = traffic.filter(self.action)
        if traffic.is_rolled_up(self.action) or traffic.sampled(self.action).is_sample:
            chosen = replace(chosen.where(in_traces(ours)), batches=tuple(ours["batch"].unique()))
            whole = traffic.load(self.action, chosen, ALL_STEP_VALUES)
        else:
            whole = traffic.sample(self.action)
        near = np.flatnonzero(np.isin(whole.started_us, ours["started_us"].to_numpy()))
        theirs = {"started_us": whole.started_us[near], "span": whole.span_id[near], "row": near}
        # Requests of different traces may share both keys.
        turn = pl.int_range(pl.len()).over(keys).alias("turn")
        both = ours.with_columns(turn).join(
            pl.DataFrame(theirs).with_columns(turn), [*keys, "turn"]
        )
        rows, requests = both.sort("row").select("row", "request").cast(pl.Int64).to_numpy().T
        return whole[rows], requests

    @cached_property
    def steps(self) -> list[str]:
        """The action's steps, in the order in which they usually begin."""
        own = self.nodes.filter(self.of_action).group_by("step").agg(pl.col("start").median())
        if self.requests["paused_ms"].max():  # a wait for a person has spans, but is no step
            own = own.filter(pl.col("step").is_in(self.traffic.detail(self.action).steps))
        return own.sort(pl.col("step") == "other", "start", "step")["step"].to_list()

    @cached_property
    def own_ns(self) -> Floats:
        """Each node's time outside the children that it waits for."""
        events = slice(2 * self.size)
        waited_for = np.append(self.structure.holds, np.ones(self.size, np.bool_))
        gaps = self.gaps[events].clip(0) * waited_for
        return np.minimum(np.bincount(self.structure.owner[events], gaps, self.size), self.length)

    @cached_property
    def waits(self) -> Flags:
        """The nodes that are a wait in a queue, whatever their action."""
        waits = self.flag("has_depth") | (self.nodes["step"] == "queue").to_numpy()
        waits[self.parent[self.parent >= 0]] = False
        return np.asarray(waits & (self.parent >= 0))

    @cached_property
    def distinct(self) -> Flags:
        """One node for each span, in a judged request if it is in any.

        A span is in two requests if one is inside the other, as a server's is in a load run's.
        """
        judged = self.requests["judged"].to_numpy()[self.request]
        order = np.lexsort((~self.of_action, ~judged))
        above = pl.col("span").gather(pl.col("parent").clip(0))  # a phase has no id of its own
        keys = self.nodes.select(
            "trace", "start_ns", "name", "duration_ns", pl.col("span").fill_null(above)
        )
        distinct = np.zeros(self.size, np.bool_)
        distinct[order] = keys[order].select(pl.struct(pl.all()).is_first_distinct()).to_series()
        return distinct

    @cached_property
    def began_ns(self) -> Floats:
        """When each request began, counted from the first."""
        began = self.nodes["start_ns"].head(len(self.requests)).to_numpy()
        return np.asarray(began - began.min(), np.float64)

    @cached_property
    def nodes_by_step(self) -> dict[str, Ints]:
        own = self.nodes.select("step").with_row_index("node").filter(self.of_action)
        groups = own.group_by("step", maintain_order=True)
        return {step: group["node"].cast(pl.Int64).to_numpy() for (step,), group in groups}

    def is_step(self, *steps: str) -> Flags:
        marked = np.zeros(self.size, np.bool_)
        for step in self.nodes_by_step.keys() & steps:
            marked[self.nodes_by_step[step]] = True
        return marked

    def checked(self, step: str) -> str:
        if step not in self.steps:
            raise TailgateError(
                f"{self.action!r} has no step {step!r}; did you mean "
                f"{nearest_name(step, self.steps)!r}? Its steps: {listed(self.steps)}"
            )
        return step

    def entries(self, step: str) -> Ints:
        """The nodes at which the step is entered."""
        return np.flatnonzero(outermost(self.parent, self.is_step(self.checked(step))))

    def within(self, marked: Flags) -> Flags:
        return nearest(self.parent, marked) >= 0

    def side_by_side(self, node: Ints, pool: Ints) -> Floats:
        """When each node's request began, on a line of time where each pool has its own stretch."""
        zero = self.began_ns[self.request[node]]
        rank = np.argsort(np.lexsort((zero, pool)))
        gaps = np.abs(np.diff(zero[np.argsort(rank)], prepend=0))
        apart = 2 * self.length.max() + 1e9
        is_first = np.diff(np.sort(pool), prepend=-1) > 0
        return np.asarray(np.cumsum(np.where(is_first, apart, np.minimum(gaps, apart)))[rank])

    def utilisation(
        self, node: Ints, pool: Ints, arrival: Floats, hold: Floats, slots: Ints | int
    ) -> float:
        """Of the busiest pool that takes a fair share of the visits."""
        stretch = self.requests["stretch"].gather(self.request[node])
        visits = pl.DataFrame({"pool": pool, "stretch": stretch, "at": arrival, "hold": hold})
        pools = (
            visits.group_by("pool", "stretch")
            .agg(pl.sum("hold"), pl.len(), open=pl.max("at") - pl.min("at") + pl.mean("hold"))
            .group_by("pool")
            .sum()
            .filter(pl.col("len") >= pl.mean("len") / 2)
        )
        each = np.broadcast_to(slots, pool.max() + 1)[pools["pool"].to_numpy()]
        return float((pools["hold"].to_numpy() / each / pools["open"].to_numpy().clip(1)).max())

    def unchanged(self) -> Edit:
        return Edit(np.ones(self.size), np.zeros(self.size), self.structure.schedule)

    def run(self, edit: Edit) -> Floats:
        """The time of every event, in nanoseconds into its request."""
        gaps = self.gaps * edit.factor[self.structure.owner]
        gaps[self.size : 2 * self.size] += edit.extra_ns
        return edit.schedule.times(gaps)

    def outcome(self, times: Floats) -> Sample:
        """The judged requests with the durations and first-token times of a run."""
        paused = self.requests["paused_ms"].to_numpy()[self.judged]
        duration = np.maximum(times[self.size + self.judged] / 1e6 - paused, 0)
        ttft = np.minimum(times[2 * self.size + self.judged] / 1e6, duration)
        ttft[np.isnan(self.sample.ttft)] = np.nan
        return replace(self.sample, duration=duration, ttft=ttft)

    def flag(self, column: str) -> Flags:
        return self.nodes[column].to_numpy()

    def usage(self, node: Ints) -> pl.DataFrame:
        """Model and tokens from the nearest span that has them, or from a request's only call."""
        only_call = pl.when(pl.col("model_calls") == 1)
        totals = self.requests.select(
            only_call.then(name) for name in (*names.TOKEN_COUNTS, "model")
        )
        columns = []
        for name in totals.columns:
            found = pl.Series(nearest(self.parent, self.nodes[name].is_not_null().to_numpy())[node])
            own = self.nodes[name].gather(found.set(found < 0, None))
            columns.append(own.fill_null(totals[name].gather(self.request[node]).cast(own.dtype)))
        return pl.DataFrame(columns)

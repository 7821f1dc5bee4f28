"""An action's recorded requests, to run again with other times for some of their parts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tailgate_analysis.selection.sample import Flags, Floats, Ints, Sample
from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.text.wording import listed, nearest_name
from tailgate_analysis.whatif.arrays import nearest, outermost
from tailgate_analysis.whatif.recording import MOST_REQUESTS, TOKENS, of_traces, record
from tailgate_analysis.whatif.schedule import Schedule
from tailgate_analysis.whatif.structure import infer
from tailgate_budgets import TailgateError

# These steps are only the time that their spans spend around other work.
REMAINDERS = ("other", "network", "outside_engine")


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
        whole, keys = self.traffic.sample(self.action), ["started_us", "span"]
        ours = self.requests.with_row_index("request").filter("judged")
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

    def unchanged(self) -> Edit:
        return Edit(np.ones(self.size), np.zeros(self.size), self.structure.schedule)

    def run(self, edit: Edit) -> Floats:
        """The time of every event, in nanoseconds into its request."""
        gaps = self.gaps * edit.factor[self.structure.owner]
        gaps[self.size : 2 * self.size] += edit.extra_ns
        return edit.schedule.times(gaps)

    def outcome(self, times: Floats) -> Sample:
        """The judged requests with the durations and first-token times of a run."""
        duration = times[self.size + self.judged] / 1e6
        ttft = np.minimum(times[2 * self.size + self.judged] / 1e6, duration)
        ttft[np.isnan(self.sample.ttft)] = np.nan
        return replace(self.sample, duration=duration, ttft=ttft)

    def calls(self, step: str, attributes: bool = False) -> pl.DataFrame:
        """A row for each call of a step in the judged requests, by start.

        `request` is a row of `sample`. `first_token_ms` counts from the call's start, `live` says
        whether the request waited for it, and tokens and model are those of its model call.
        """
        place = np.full(len(self.requests), -1)
        place[self.judged] = np.arange(len(self.judged))
        node = self.entries(step)
        node = node[place[self.request[node]] >= 0]
        began = self.requests["started_us"].to_numpy()[self.request[node]]
        calls = self.nodes[node].select(
            *("name", "cancelled", "failed", "lost", "trace"),
            span=self.nodes["span"].gather(nearest(self.parent, ~self.flag("is_phase"))[node]),
            node=node,
            parent=self.parent[node],
            request=place[self.request[node]],
            started_us=began + (self.start[node] // 1000).astype(np.int64),
            duration_ms=self.length[node] / 1e6,
            first_token_ms=pl.Series(self._first_tokens(node) / 1e6).fill_nan(None),
            live=self.structure.live[node],
        )
        calls = calls.hstack(self.usage(node))
        if attributes:
            texts = self.traffic.source.frame(
                "SELECT trace_lo AS trace, span_id AS span, attributes FROM _spans "
                f"WHERE {of_traces(self.requests)}"
            )
            calls = calls.join(texts.unique(["trace", "span"]), ["trace", "span"], "left")
        return calls.sort("started_us", "node")

    def with_calls(self, node: Ints, duration_ms: Floats, at_start: bool = False) -> Sample:
        """The judged requests once these calls take these times.

        A call is stretched evenly; `at_start`, only its part before its first token is.
        """
        edit, wanted = self.unchanged(), np.asarray(duration_ms) * 1e6
        call, inner = self._inside(node)
        stretched = self.length[node]
        if at_start:
            head = np.fmin(self._first_tokens(node), stretched)
            early = self.start[inner] < (self.start[node] + head)[call]
            wanted, stretched = (wanted - stretched + head).clip(0), head
            call, inner = call[early], inner[early]
        edit.factor[inner] = (wanted / np.maximum(stretched, 1))[call]
        edit.extra_ns[node] = np.where(stretched > 0, 0, wanted)
        return self.outcome(self.run(edit))

    def flag(self, column: str) -> Flags:
        return self.nodes[column].to_numpy()

    def usage(self, node: Ints) -> pl.DataFrame:
        """Model and tokens from the nearest span that has them, or from a request's only call."""
        only_call = pl.when(pl.col("model_calls") == 1)
        totals = self.requests.select(only_call.then(name) for name in (*TOKENS, "model"))
        columns = []
        for name in totals.columns:
            found = pl.Series(nearest(self.parent, self.nodes[name].is_not_null().to_numpy())[node])
            own = self.nodes[name].gather(found.set(found < 0, None))
            columns.append(own.fill_null(totals[name].gather(self.request[node]).cast(own.dtype)))
        return pl.DataFrame(columns)

    def _inside(self, node: Ints) -> tuple[Ints, Ints]:
        """Pairs of a place in `node` and a node at or below it."""
        place = np.full(self.size, -1)
        place[node] = np.arange(len(node))
        above = nearest(self.parent, place >= 0)
        inner = np.flatnonzero(above >= 0)
        return place[above[inner]], inner

    def _first_tokens(self, node: Ints) -> Floats:
        call, inner = self._inside(node)
        decodes = self.is_step("decode")[inner] & (inner != node[call])
        first = np.full(len(node), np.nan)
        np.fmin.at(first, call[decodes], self.start[inner[decodes]])
        return np.asarray(first - self.start[node])

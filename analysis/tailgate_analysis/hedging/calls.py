"""The calls that a hedge would repeat, and the requests once they answer sooner."""

from functools import cached_property

import numpy as np
import polars as pl

from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import Flags, Floats, Ints
from tailgate_analysis.whatif import GENERATING, REMAINDERS, Replay, nearest, outermost
from tailgate_budgets import TailgateError

MODEL_CALL = "llm"
# No part of a model call can be sent alone, so each of these stands for the whole call.
_PARTS_OF_A_CALL = ("prefill", "reasoning", "decode", "model_load", "outside_engine", MODEL_CALL)


class Hedgeable:
    """What can be hedged in an action's recorded requests, and what is already."""

    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self.place: Ints = np.full(len(replay.requests), -1)  # of each request in the sample
        self.place[replay.judged] = np.arange(len(replay.judged))
        self.judged: Flags = self.place[replay.request] >= 0
        is_call = replay.nodes["operation"].is_in(GENERATING).fill_null(False).to_numpy().copy()
        is_call[replay.parent[replay.flag("is_phase")]] = True
        self.is_model_call = outermost(replay.parent, is_call) & self.judged

    @cached_property
    def steps(self) -> list[str]:
        """Those worth offering, with the parts of a model call as one."""
        named = (self.name_for(step) for step in self.replay.steps)
        return [step for step in dict.fromkeys(named) if step not in REMAINDERS]

    def name_for(self, step: str) -> str:
        return MODEL_CALL if step in _PARTS_OF_A_CALL and self.is_model_call.any() else step

    def entries(self, step: str) -> Ints:
        if self.name_for(step) == MODEL_CALL and self.is_model_call.any():
            return np.flatnonzero(self.is_model_call)
        if self.replay.checked(step) == "other":
            raise TailgateError(
                "'other' is the request's own time, not a call; mark the call that you would "
                "hedge with tailgate.step, and name that"
            )
        node = self.replay.entries(step)
        return node[self.judged[node]]

    @cached_property
    def noted(self) -> pl.DataFrame:
        """The nodes that are hedges, or that are the SDK's model calls but no streams."""
        spans = self.replay.traffic.reader.hedges_and_whole_calls(self.replay.requests)
        keys = ["trace_hi", "trace", "span"]
        nodes = self.replay.nodes.select(keys).with_columns(node=np.arange(self.replay.size))
        return nodes.filter(self.judged).join(spans, keys).drop(keys).sort("node")

    def hedges(self, node: Ints) -> pl.DataFrame:
        """The recorded hedges around or within these calls; `request` is a row of the sample."""
        replay, hedges = self.replay, self.noted.drop_nulls("delay_ms")
        hedge = hedges["node"].to_numpy()
        around = nearest(replay.parent, self.marked(hedge))[node]
        related = replay.within(self.marked(node))[hedge] | np.isin(hedge, around)
        request = self.place[replay.request[hedge]]
        return hedges.with_columns(request=request).filter(related).sort("request", "node")

    def marked(self, node: Ints) -> Flags:
        flags = np.zeros(self.replay.size, np.bool_)
        flags[node] = True
        return flags


class Calls:
    """By start. A call answers with its first token if it streams, and otherwise at its end."""

    def __init__(self, hedgeable: Hedgeable, node: Ints) -> None:
        self.replay = replay = hedgeable.replay
        began = replay.requests["started_us"].to_numpy()[replay.request[node]]
        started = (began - began.min(initial=2**62)) / 1e3 + replay.start[node] / 1e6
        order = np.argsort(started, kind="stable")
        self.node, self.started_ms = node[order], started[order]
        self.request: Ints = hedgeable.place[replay.request[self.node]]
        place = np.full(replay.size, -1)
        place[self.node] = np.arange(len(node))
        above = nearest(replay.parent, place >= 0)
        self._call: Ints = np.where(above >= 0, place[above], -1)  # that each node is part of

        first_token = self._first_outputs(hedgeable)
        self.streams: Flags = ~np.isnan(first_token)
        self.answer_ms: Floats = np.fmin(first_token, replay.length[self.node]) / 1e6
        self.failed: Flags = replay.flag("failed")[self.node] & ~self.streams
        self.answered = self.streams | ~(self.failed | replay.flag("cancelled")[self.node])
        if self.streams.sum() > self.answered.sum() / 2:
            self.streams |= ~self.answered
        self._read_usage(np.flatnonzero(hedgeable.is_model_call & (self._call >= 0)))

    def __len__(self) -> int:
        return len(self.node)

    def holds(self, flags: Flags) -> Flags:
        """Which calls are or contain one of these nodes."""
        return np.bincount(self._call[flags & (self._call >= 0)], minlength=len(self)) > 0

    def _first_outputs(self, hedgeable: Hedgeable) -> Floats:
        replay, noted = self.replay, hedgeable.noted
        whole = noted.filter(pl.col("delay_ms").is_null())["node"].to_numpy()
        outputs = np.flatnonzero(
            replay.is_step("reasoning", "decode")
            & (self._call >= 0)
            & ~hedgeable.marked(self.node)
            & ~replay.within(hedgeable.marked(whole))
        )
        first = np.full(len(self), np.nan)
        np.fmin.at(first, self._call[outputs], replay.start[outputs])
        return np.asarray(first - replay.start[self.node])

    def _read_usage(self, model_calls: Ints) -> None:
        """`billed` has the model calls that a copy would repeat, and `sizes` what takes time."""
        replay = self.replay
        self.billed = replay.usage(model_calls).with_columns(call=self._call[model_calls])
        within = self.billed.group_by("call").agg(
            pl.col("input_tokens", "cached_tokens", "output_tokens").sum(), pl.col("model").first()
        )
        # Other steps' work often grows with their request's tokens too.
        usage = replay.usage(self.node).with_columns(call=np.arange(len(self)))
        usage = usage.update(within, on="call").sort("call")
        tokens = usage.select(
            pl.col("input_tokens") - pl.col("cached_tokens").fill_null(0), "output_tokens"
        )
        self.sizes: Floats = tokens.fill_null(strategy="mean").fill_null(0).to_numpy().astype(float)
        self.sizes = np.nan_to_num(self.sizes, posinf=0).clip(0, 1e9)
        self.sizes[self.streams, 1] = 0
        alike = pl.DataFrame(
            {
                "label": replay.structure.label[self.node],
                "model": usage["model"]
                .fill_null("")
                .zip_with(
                    pl.Series(self.holds(np.isin(np.arange(replay.size), model_calls))),
                    pl.Series([""]),
                ),
                "streams": self.streams,
            }
        )
        self.kind: Ints = alike.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy()

    @cached_property
    def _before_answer(self) -> tuple[Ints, Ints]:
        """The replay's events up to each call's answer, and their calls."""
        structure = self.replay.structure
        call = self._call[structure.owner]
        event = np.flatnonzero(call >= 0)
        answered_at = self.replay.start[self.node] + self.answer_ms * 1e6 + 1
        event = event[structure.times[event] <= answered_at[call[event]]]
        return event, call[event]

    def requests_with(self, answer_ms: Floats) -> Sample:
        """The judged requests, once the calls answer at these times."""
        event, call = self._before_answer
        gaps = self.replay.gaps.copy()
        factor = np.divide(answer_ms, self.answer_ms, np.ones(len(self)), where=self.answer_ms > 0)
        gaps[event] *= factor[call]
        return self.replay.outcome(self.replay.structure.schedule.times(gaps))

"""Finds the model calls that slow each other in a batch, and runs them again."""

import heapq
import math
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from tailgate_analysis.stats import Flags, Floats, Ints
from tailgate_analysis.whatif.arrays import outermost
from tailgate_analysis.whatif.batching import Occupancy, Pace, fit_pace, simulate
from tailgate_analysis.whatif.queues import FEWEST_WAITERS, SAMPLED, WORST_MISFIT
from tailgate_analysis.whatif.replay import Edit, Replay

FEWEST_CALLS = 50

_JUST_BEFORE_NS = 5e6  # from the end of a wait to the prefill that it was for
_MOST_LEFT_TO_EXPLAIN = 0.9  # of the spread in time per token
_LEAST_SLOWING = 1.1
_LEAST_CORRELATION = 0.1  # below it, a fit is not worth its time
_BLOCKS = 8
_MOST_MODELS = 8


@dataclass(frozen=True)
class Engine:
    """One model's servers. Arrays have a row for each call, and `parts` a column."""

    replay: Replay
    step: str  # of its wait, or `decode` where no span times one
    # Nodes, or -1: its wait, its prefill, and the first and last in which it makes tokens.
    parts: Ints
    pool: Ints  # a process, or all of them together
    pace: Pace
    prefill_ns: Floats  # without any wait
    tokens: Floats  # by the pace and the call's recorded time, so that a slow call stays slow
    slots: float  # infinite if the batch was never seen to be full
    seen: tuple[int, int]  # the fewest and most calls running
    error: float  # of the pace, for a typical call
    misfit: float = 0
    baseline: Floats = field(default_factory=lambda: np.zeros(0))  # `run` as recorded

    @property
    def is_brief(self) -> bool:
        """Whether the batch spends much of the recording in filling up."""
        stretches = self.replay.requests["stretch"].n_unique()
        return bool(10 * np.median(self.baseline[3]) > len(self.pool) / stretches)

    def arrivals(self, times: Floats, load: float = 1) -> Floats:
        node = _first_nodes(self.parts)
        return self.replay.began_ns[self.replay.request[node]] / load + times[node]

    def work(self, factor: Floats) -> tuple[Floats, Floats]:
        """Each call's prefill time and tokens, after an edit."""
        _, prefill, first, last = self.parts
        lengths = self.replay.length[[first, last]].clip(1)
        kept = (factor[[first, last]] * lengths).sum(axis=0) / lengths.sum(axis=0)
        return self.prefill_ns * factor[prefill], self.tokens * kept

    def run(self, arrival: Floats, prefill: Floats, tokens: Floats, slots: float) -> Floats:
        """Rows of each call's wait, prefill time and decode time, and the mean number running."""
        found = np.zeros((4, len(arrival)))
        for pool in np.unique(self.pool):
            own = self.pool == pool
            times = simulate(self.pace, slots, arrival[own], prefill[own], tokens[own])
            found[:3, own] = np.diff(times, axis=0, prepend=arrival[None, own])
            found[3, own] = Occupancy.of(*times).mean_running()
        return found

    def write(self, edit: Edit, queued: Edit, run: Floats) -> None:
        """Gives the nodes their times in a run, keeping what the model missed of each."""
        wait, prefill, first, last = self.parts
        length, is_timed = self.replay.length, wait >= 0
        longer = run[0] - self.baseline[0]
        waits = edit.factor[wait] * (length[wait] + longer).clip(0)
        queued.factor[wait[is_timed]], queued.extra_ns[wait[is_timed]] = 0, waits[is_timed]
        # Where no span times the wait, it is a part of the prefill.
        hidden = (length[prefill] - self.prefill_ns + longer * ~is_timed).clip(0)
        queued.factor[prefill] = (run[1] + hidden) / length[prefill].clip(1)
        queued.factor[first] = queued.factor[last] = run[2] / self.baseline[2].clip(1)
        # Reasoning and the answer may have been shortened unequally.
        kept = self.work(edit.factor)[1] / self.tokens.clip(1e-9)
        for node in (first[first != last], last[first != last]):
            queued.factor[node] *= edit.factor[node] / kept[first != last].clip(1e-9)

    def utilisation(self, arrival: Floats, prefill: Floats, tokens: Floats, slots: float) -> float:
        """The work that arrives, over what the busiest pool can do with a full batch."""
        full = min(slots, self.seen[1])
        turn_ns = float(self.pace.at(np.array([full]))[0])
        work = np.maximum(prefill, self.pace.stall * prefill + tokens * turn_ns / full)
        return self.replay.utilisation(self.parts[1], self.pool, arrival, work, 1)


@dataclass(frozen=True)
class Engines:
    modelled: list[Engine]
    left_out: dict[str, str]  # why
    waits: Flags  # the nodes that are a wait for any of them, and so no queue with fixed slots


def find_engines(replay: Replay) -> Engines:
    found = Engines([], {}, np.zeros(replay.size, np.bool_))
    calls = _calls(replay).filter(pl.col("ours").any().over("model"))
    groups = calls.partition_by("model", maintain_order=True)
    for own in sorted(groups, key=len, reverse=True)[:_MOST_MODELS]:
        process = own["process"].fill_null(0).rank("dense").cast(pl.Int64).to_numpy() - 1
        pools = [np.zeros(len(own), np.int64), *([process] if process.any() else [])]
        if not (fits := [fit for pool in pools if (fit := _fit(replay, own, pool))]):
            continue
        best = min(fits, key=lambda engine: engine.error + engine.misfit)
        found.waits[own["wait"].drop_nulls()] = True
        if reason := _why_not(best):
            found.left_out[best.step] = reason
        else:
            found.modelled.append(best)
    return found


def _why_not(engine: Engine) -> str | None:
    requests = engine.replay.requests
    if (requests["weight"] != 1).any():
        return SAMPLED
    if engine.is_brief and requests["stretch"].n_unique() > 1:
        return "its batches are too large to replay from parts of the window; choose a shorter one"
    if engine.misfit > WORST_MISFIT:
        return "tokens slow as more calls run, but one batch does not give back the recorded times"
    return None


def _calls(replay: Replay) -> pl.DataFrame:
    """A prefill with the reasoning and decode after it, and the wait just before it."""
    step = pl.col("step")
    nodes = replay.nodes.with_row_index("node").with_columns(
        pl.col("node").cast(pl.Int64), ours=replay.of_action
    )
    is_phase = replay.nodes["step"].is_in(["prefill", "reasoning", "decode"]).to_numpy()
    makes = pl.col("node").filter(step != "prefill")
    begins = (step == "prefill") | (step.shift() == "decode") | (pl.col("parent").diff() != 0)
    calls = (
        nodes.filter(outermost(replay.parent, is_phase) & replay.distinct)
        .sort("parent", "start", "end")
        .group_by(call=begins.fill_null(True).cum_sum(), maintain_order=True)
        .agg(
            pl.first("request", "process", "ours", "start", "step"),
            prefill=pl.first("node"),
            first=makes.first(),
            last=makes.last(),
        )
        .filter(step == "prefill", pl.col("last").is_not_null())
    )
    # A server that reports its timings but not its queue leaves that wait outside the engine.
    is_wait = replay.waits | (replay.nodes["step"] == "outside_engine").to_numpy() & replay.flag(
        "is_phase"
    )
    waits = nodes.filter(is_wait).select("request", wait="node", wait_step="step", start="end")
    calls = calls.sort("start").join_asof(
        waits.sort("start", "wait"),
        on="start",
        by="request",
        tolerance=int(_JUST_BEFORE_NS),
        check_sortedness=False,
    )
    usage = replay.usage(calls["last"].to_numpy())
    return calls.with_columns(
        usage["output_tokens"].cast(pl.Float64),
        usage["model"].fill_null(""),
        wait=pl.when(pl.col("wait").is_first_distinct()).then("wait"),
    ).sort("request", "start")


def _first_nodes(parts: Ints) -> Ints:
    return np.asarray(np.where(parts[0] < 0, parts[1], parts[0]))


def _fit(replay: Replay, calls: pl.DataFrame, pool: Ints) -> Engine | None:
    """None unless tokens are seen to slow as more calls run."""
    parts = calls.select("wait", "prefill", "first", "last").fill_null(-1).to_numpy().T
    _, prefill, first, last = parts
    zero = replay.side_by_side(prefill, pool)
    sent, first_token = zero + replay.start[prefill], zero + replay.start[first]
    end = np.maximum(zero + replay.end[last], first_token)
    tokens = calls["output_tokens"].to_numpy() - 1  # the first comes with the prefill
    tokens = np.where((tokens > 0) & (end > first_token), tokens, np.nan)
    if np.isfinite(tokens).sum() < max(FEWEST_CALLS, len(calls) / 2):
        return None
    most = int(Occupancy.of(sent, first_token, end).decoding.max())
    if most < 2:
        return None
    began, free = _prefill_starts(sent, first_token, end, most)
    seen = Occupancy.of(began, first_token, end)
    known = np.isfinite(tokens)
    each, running = ((end - first_token) / tokens)[known], seen.mean_running()[known]
    if (
        np.cov(np.log(each), running)[0, 1]
        <= _LEAST_CORRELATION * np.log(each).std() * running.std()
    ):
        return None
    pace = fit_pace(seen, tokens)
    made = pace.tokens(seen)
    if not _slows(end - first_token, made, tokens):
        return None
    arrival = zero + replay.start[_first_nodes(parts)]
    prefill_ns = first_token - began
    was_full = np.count_nonzero(free - arrival > np.median(prefill_ns)) >= FEWEST_WAITERS
    engine = Engine(
        replay,
        min(calls["wait_step"].drop_nulls().mode(), default="decode"),
        parts,
        pool,
        pace,
        prefill_ns,
        made,
        most if was_full else math.inf,
        (int(seen.running_at(np.array([0.01]))[0]), most),
        float(np.nanmedian(np.abs(made / tokens - 1))),
    )
    baseline = engine.run(engine.arrivals(replay.structure.times), prefill_ns, made, engine.slots)
    surplus = end - arrival - baseline[:3].sum(axis=0)
    delay = end - arrival - prefill_ns - made * pace.token_ns[0]  # beyond its time alone
    misfit = np.abs(surplus - np.median(surplus)).sum() / max(np.abs(delay).sum(), 1)
    return replace(engine, baseline=baseline, misfit=float(misfit))


def _prefill_starts(sent: Floats, first_token: Floats, end: Floats, slots: int) -> Floats:
    """When each prompt can first have been read, and when its slot came free.

    A client's prefill includes the waits for a slot and for the prompts ahead of it.
    """
    order = np.lexsort((sent, first_token))
    free_at, freed = [-math.inf] * slots, np.zeros(len(sent))
    freed[order] = [heapq.heapreplace(free_at, ends) for ends in end[order].tolist()]
    ahead = np.zeros(len(sent))
    ahead[order] = np.append(-math.inf, first_token[order][:-1])
    return np.array([np.minimum(np.maximum.reduce([sent, freed, ahead]), first_token), freed])


def _slows(length: Floats, made: Floats, tokens: Floats) -> bool:
    known = np.isfinite(tokens) & (made > 0)
    observed, modelled = np.log(length[known] / np.array([tokens[known], made[known]]))
    low, high = np.quantile(modelled, [0.05, 0.95])
    left = np.abs(observed - modelled).sum()
    if high - low < math.log(_LEAST_SLOWING):
        return False
    if left > _MOST_LEFT_TO_EXPLAIN * np.abs(observed - np.median(observed)).sum():
        return False
    # A slow spell also leaves more calls running, so the link must hold within short spells too.
    slopes = [
        np.cov(x, y)[0, 1] / (x.var() + 1e-9)
        for x, y in (block.T for block in np.array_split(np.c_[modelled, observed], _BLOCKS))
    ]
    return bool(np.median(slopes) > 0.5)

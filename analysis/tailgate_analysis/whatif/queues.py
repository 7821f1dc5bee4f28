"""Reads a queue's slots and holding times from recorded waits, and runs it again.

No span says when a slot is given back. But a waiter gets its slot just after that, so the step
whose ends are so often followed by the end of a wait is the last one to hold it.
"""

import heapq
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tailgate_analysis.stats import Flags, Floats, Ints
from tailgate_analysis.whatif.arrays import Lookup, last_of_each
from tailgate_analysis.whatif.replay import Replay

FEWEST_WAITERS = 5
WORST_MISFIT = 0.3
SAMPLED = "traces are sampled, so most arrivals are unknown"

_WAITED_NS = 1e6
_AT_ONCE_NS = 2e5
_MOST_HOLDERS = 12  # the siblings after a wait that may end its hold
_MOST_QUEUES = 8


@dataclass(frozen=True)
class Queue:
    """Arrays have a row for each visit, sorted by pool: a process, or all of them together."""

    replay: Replay
    step: str
    node: Ints
    pool: Ints
    hold_visit: Ints  # a visit holds its slot until the last of its `hold_event`s
    hold_event: Ints
    slots: Ints  # of each pool
    handover_ns: float = 0
    surplus_ns: Floats | float = 0  # what the model leaves unexplained of each recorded wait
    misfit: float = 0  # that, over all the waiting

    @property
    def is_of_engine(self) -> bool:
        """Whether an engine reported it, whose slots are places in a batch."""
        return bool(self.replay.flag("is_phase")[self.node].any())

    def visits(self, times: Floats, load: float = 1) -> tuple[Floats, Floats]:
        """When each arrives, and how long it holds its slot."""
        replay = self.replay
        release = granted = times[replay.size + self.node]
        np.maximum.at(release := release.copy(), self.hold_visit, times[self.hold_event])
        arrival = replay.began_ns[replay.request[self.node]] / load + times[self.node]
        return arrival, release - granted + self.handover_ns

    def waits(self, arrival: Floats, hold: Floats, slots: Ints, present: Flags) -> Floats:
        """First come, first served."""
        rows = np.flatnonzero(present)
        rows = rows[np.lexsort((arrival[rows], self.pool[rows]))]
        sizes = np.minimum(slots, np.bincount(self.pool, minlength=len(slots))).tolist()
        free_at = [[-np.inf] * size for size in sizes]
        waited = []
        for pool, at, held in zip(
            *(c[rows].tolist() for c in (self.pool, arrival, hold)), strict=True
        ):
            free = free_at[pool]
            start = free[0] if free[0] > at else at
            heapq.heapreplace(free, start + held)
            waited.append(start - at)
        waits = np.zeros(len(arrival))
        waits[rows] = waited
        return waits

    def utilisation(self, arrival: Floats, hold: Floats, slots: Ints) -> float:
        return self.replay.utilisation(self.node, self.pool, arrival, hold, slots)


@dataclass(frozen=True)
class Queues:
    modelled: list[Queue]
    left_out: dict[str, str]  # why
    idle: list[str]  # hardly anyone waited, so its slots are unknown


def find_queues(replay: Replay, taken: Flags) -> Queues:
    """`taken` marks the waits that are modelled in another way."""
    found = Queues([], {}, [])
    visits = (
        replay.nodes.with_row_index("node")
        .with_columns(pl.col("node").cast(pl.Int64), ours=replay.of_action)
        .with_columns(replay.requests["judged"].gather(replay.request))
        .filter(replay.waits & replay.distinct & ~taken, ~pl.col("cancelled"), ~pl.col("failed"))
        .filter(pl.col("ours").any().over("step", "is_phase"))
        .sort(~pl.col("ours"), "node")
    )
    is_sampled = (replay.requests["weight"] != 1).any()
    for number, ((step, _), own) in enumerate(
        visits.group_by("step", "is_phase", maintain_order=True)
    ):
        near = own.filter((pl.col("judged").any().over("process")) | ~pl.col("judged").any())
        node, process = near["node"].to_numpy(), near["process"].rank("dense").cast(pl.Int64) - 1
        if np.count_nonzero(replay.length[node] > _WAITED_NS) < FEWEST_WAITERS:
            found.idle.append(step)
        elif is_sampled:
            found.left_out[step] = SAMPLED
        elif number >= _MOST_QUEUES:
            found.left_out[step] = f"at most {_MOST_QUEUES} queues are modelled"
        else:
            best = _fit(replay, step, node, process.to_numpy())
            if best.misfit > WORST_MISFIT / 3 and own["process"].n_unique() > 1:
                # Processes may share one queue.
                shared = _fit(replay, step, own["node"].to_numpy(), np.zeros(len(own), np.int64))
                best = min(best, shared, key=lambda queue: queue.misfit)
            if best.misfit <= WORST_MISFIT:
                found.modelled.append(best)
            else:
                found.left_out[step] = (
                    "fixed slots, served in order of arrival, do not give back its recorded waits"
                )
    return found


def _fit(replay: Replay, step: str, node: Ints, pool: Ints) -> Queue:
    recorded, times = replay.length[node], replay.structure.times
    zero = replay.side_by_side(node, pool)
    granted, waited = zero + replay.end[node], recorded > _WAITED_NS
    holds = _holds(replay, node, zero, np.sort(granted[waited]))
    queue = Queue(replay, step, node, pool, *holds, slots=np.zeros(0, np.int64))
    arrival, hold = queue.visits(times)
    released = np.sort(granted + hold)
    gone = np.searchsorted(released, granted + _AT_ONCE_NS)
    holders = np.maximum(np.searchsorted(np.sort(granted), granted, "right") - gone, 1)
    slots = (
        pl.DataFrame({"pool": pool, "holders": holders, "waited": waited})
        .group_by("pool")
        .agg(full=pl.col("holders").filter("waited").quantile(0.6), peak=pl.max("holders"))
        .sort("pool")
        .select(pl.col("full").fill_null(pl.max_horizontal("peak", pl.median("full").round())))
    )
    handover = float(
        np.median((granted - released[gone - 1])[waited]).clip(0, np.median(hold) / 10)
    )
    queue = replace(queue, slots=slots.to_series().cast(pl.Int64).to_numpy(), handover_ns=handover)
    modelled = queue.waits(arrival, hold + handover, queue.slots, np.ones(len(node), np.bool_))
    surplus = recorded - modelled
    overhead = np.median(surplus)  # what taking a free slot costs
    misfit = np.abs(surplus - overhead).sum() / max(np.abs(recorded - overhead).sum(), 1)
    return replace(queue, surplus_ns=surplus, misfit=float(misfit))


def _holds(replay: Replay, node: Ints, zero: Floats, grants: Floats) -> tuple[Ints, Ints]:
    """Pairs of a visit and the end of something that ran while it held its slot."""
    node = _with_wrappers(replay, node)
    parent, holds = replay.parent[node], replay.structure.holds & ~replay.waits
    visit, other = Lookup(replay.parent, replay.size).rows(parent)
    later = holds[other] & (other != node[visit]) & (replay.start[other] >= replay.end[node][visit])
    visit = np.concatenate([visit[later], np.arange(len(node))])
    other = np.concatenate([other[later], parent])
    ended = zero[visit] + replay.end[other]
    following = np.append(grants, np.inf)[np.searchsorted(grants, ended - _AT_ONCE_NS)]
    following[replay.end[other] - replay.end[node][visit] <= _AT_ONCE_NS] = np.inf  # its own
    candidates = pl.DataFrame(
        {
            "visit": visit,
            "other": other,
            "site": replay.structure.label[node][visit],
            "step": replay.nodes["step"].gather(other),
            "is_parent": other == parent[visit],
            "end": replay.end[other],
            "votes": 1 / (1 + ((following - ended) / _WAITED_NS) ** 2),
        }
    )
    kind = ["step", "is_parent", "turn"]
    candidates = (
        candidates.sort("visit", "end", "is_parent")
        .filter((pl.int_range(pl.len()).over("visit") < _MOST_HOLDERS) | pl.col("is_parent"))
        .with_columns(turn=pl.int_range(pl.len()).over("visit", "step"))
        # Where an action's own visits settle nothing, those of the others do.
        .with_columns(votes=pl.sum("votes").over("site", *kind) + pl.sum("votes").over(kind) / 1e3)
    )
    visit, other, end, votes = (
        candidates[c].to_numpy() for c in ("visit", "other", "end", "votes")
    )
    within = end <= end[last_of_each(visit, votes.round(6), -end)][visit]
    return visit[within], replay.size + other[within]


def _with_wrappers(replay: Replay, node: Ints) -> Ints:
    """A span that ends with the wait in it only took the slot; what follows that span uses it."""
    while True:
        parent = replay.parent[node]
        wraps = (replay.parent[parent] >= 0) & (replay.end[parent] - replay.end[node] < _AT_ONCE_NS)
        if not wraps.any():
            return node
        node = np.where(wraps, parent, node)

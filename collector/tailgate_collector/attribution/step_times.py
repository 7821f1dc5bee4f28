"""Sums node times into one row for each step of each request."""

import numpy as np
import polars as pl

from tailgate_collector.attribution.trees import Ints
from tailgate_sql.store import lists


def step_times(timed: pl.DataFrame) -> pl.DataFrame:
    """`timed` has every node and phase. The result is ordered by request, then by first start."""
    code = timed["step"].rank("dense").cast(pl.Int64).to_numpy()
    parent, root = timed["parent"].to_numpy(), timed["root"].to_numpy()
    start, end = timed["start_ns"].to_numpy(), timed["end_ns"].to_numpy()
    end = np.clip(timed["given_up_ns"].to_numpy(), start, end)
    group = root * (code.max(initial=0) + 1) + code
    order = np.lexsort((start, group))
    first = np.flatnonzero(np.diff(group[order], prepend=-1))

    def total(values: np.ndarray) -> Ints:
        return np.add.reduceat(values[order].astype(np.int64, copy=False), first)

    # A remainder such as `network` surrounds other work, so only its own time is its wall time.
    remainder = timed["remainder"].to_numpy()
    covered = _union_lengths(start[order], np.where(remainder, start, end)[order], first)
    opens_step = (parent < 0) | (code != code[parent])
    leader = order[first]
    is_call = opens_step & timed["counted"].to_numpy()
    calls = total(is_call)
    paused = timed["paused_ns"].to_numpy() * (opens_step & ~remainder)
    length = np.where(remainder, timed["childless_ns"].to_numpy(), end - start - paused)[order]
    repeated = is_call[order] & np.repeat(calls > 1, np.diff(first, append=len(order)))
    steps = pl.DataFrame(
        {
            "root": root[leader],
            "step": timed["step"].gather(leader),
            "critical_ns": total(timed["critical_ns"].to_numpy()),
            "wall_ns": covered + total(timed["childless_ns"].to_numpy() * remainder - paused),
            "calls": calls,
            "call_ns": lists(pl.Series(length[repeated]), calls * (calls > 1), calls <= 1),
            "before_token_ns": total(timed["before_token_ns"].to_numpy()),
        }
    )
    return steps[np.lexsort((start[leader], root[leader]))]


def _union_lengths(start: Ints, end: Ints, first: Ints) -> Ints:
    """The length that each run of intervals covers. Runs begin at `first`, sorted by start."""
    run = np.repeat(np.arange(len(first)), np.diff(first, append=len(start)))
    reached, step = end.copy(), 1
    while (later := np.flatnonzero(run[step:] == run[:-step]) + step).size:
        reached[later] = np.maximum(reached[later], reached[later - step])
        step *= 2
    before = np.roll(reached, 1)
    before[first] = start[first]
    return np.add.reduceat(np.maximum(end - np.maximum(start, before), 0), first)

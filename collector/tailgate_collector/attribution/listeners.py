"""Finds spans that only wait while their siblings work, though no convention says so."""

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Flags, Ints
from tailgate_collector.span_table import Kind

# A listener begins and ends within this share of its parent from the work beside it.
_NEAR = 0.05


def likely_listeners(nodes: pl.DataFrame, parent: Ints, holds_work: Flags) -> Flags:
    """Unknown spans without children, that cover the known work beside them and end with it.

    Beside a model call, they may begin later: they read its stream, as an output parser does.
    One that runs on for longer is slow in its own right, and stays on the critical path.
    """
    is_local = nodes["kind"].to_numpy() <= Kind.INTERNAL
    childless = np.bincount(parent[parent >= 0], minlength=len(parent)) == 0
    suspect = np.flatnonzero(is_local & childless & ~holds_work & (parent >= 0))
    start, end = nodes["start_ns"].to_numpy(), nodes["end_ns"].to_numpy()
    work = np.flatnonzero(holds_work & (parent >= 0))
    first, last = np.full(len(parent), np.iinfo(np.int64).max), np.zeros(len(parent), np.int64)
    np.minimum.at(first, parent[work], start[work])
    np.maximum.at(last, parent[work], end[work])
    holds_call = trees.holding(parent, nodes["model_call"].fill_null(False).to_numpy())
    calls, last_call = work[holds_call[work]], np.zeros(len(parent), np.int64)
    np.maximum.at(last_call, parent[calls], end[calls])
    host = parent[suspect]
    near = (end[host] - start[host]) * _NEAR
    after = end[suspect] - last[host]
    found = np.zeros(len(parent), np.bool_)
    reads = (start[suspect] < last_call[host]) & (last_call[host] == last[host])
    covers = start[suspect] - first[host] <= near
    found[suspect] = (covers | reads) & (after >= 0) & (after <= near)
    return found

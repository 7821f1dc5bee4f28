"""Corrects clocks that disagree across a remote call."""

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Flags, Ints


def clock_shifts(nodes: pl.DataFrame, parent: Ints, answers_client: Flags) -> Ints:
    """Move a server span that would fit in its client span, with its subtree, until it does."""
    server = np.flatnonzero(answers_client)
    client = parent[server]
    start, end = nodes["start_ns"].to_numpy(), nodes["end_ns"].to_numpy()
    least, most = start[client] - start[server], end[client] - end[server]
    # A client that gave up did not wait for its server, which may truly have run later.
    gave_up = (nodes["failed"] | nodes["cancelled"]) & nodes["response_status"].is_null()
    deadline_passed = nodes["failed"].to_numpy()[client] & ~nodes["failed"].to_numpy()[server]
    is_late = (most < 0) & (gave_up.to_numpy()[client] | deadline_passed)
    shift = np.zeros(len(parent), np.int64)
    shift[server] = np.where((least <= most) & ~is_late, np.clip(0, least, most), 0)
    return trees.fold_ancestors(parent, shift, np.add) if shift.any() else shift

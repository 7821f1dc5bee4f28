"""Corrects clocks that disagree across a remote call."""

import numpy as np

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Flags, Ints


def clock_shifts(parent: Ints, start: Ints, end: Ints, answers_client: Flags) -> Ints:
    """Move a server span that would fit in its client span, with its subtree, until it does."""
    server = np.flatnonzero(answers_client)
    least = start[parent[server]] - start[server]
    most = end[parent[server]] - end[server]
    shift = np.zeros(len(parent), np.int64)
    shift[server] = np.where(least <= most, np.clip(0, least, most), 0)
    return trees.fold_ancestors(parent, shift, np.add) if shift.any() else shift

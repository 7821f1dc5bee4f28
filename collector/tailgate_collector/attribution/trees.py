"""Walks over a forest given as an array of parent indexes, with -1 on roots.

Every walk doubles its pointers, so a tree of any depth takes a logarithmic number of passes.
"""

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]


def fold_ancestors(parent: Ints, values: Ints, combine: np.ufunc) -> Ints:
    """Combine each node's value with those of all its ancestors."""
    values, up = values.copy(), parent.copy()
    live = np.flatnonzero(up >= 0)
    while live.size:
        above = up[live]
        values[live] = combine(values[live], values[above])
        up[live] = up[above]
        live = live[up[live] >= 0]
    return values


def nearest(parent: Ints, marked: Flags) -> Ints:
    """The closest marked node among each node and its ancestors, or -1."""
    if not marked.any():
        return np.full(len(parent), -1)
    up = np.where(marked, np.arange(len(parent)), parent)
    live = np.flatnonzero(up >= 0)
    while (live := live[~marked[up[live]]]).size:
        up[live] = up[up[live]]
        live = live[up[live] >= 0]
    return up


def nearest_above(parent: Ints, marked: Flags) -> Ints:
    """The closest marked ancestor of each node, or -1."""
    return np.where(parent >= 0, nearest(parent, marked)[parent], -1)


def innermost(parent: Ints, marked: Flags) -> Flags:
    """The marked nodes that have no marked descendant."""
    result = marked.copy()
    above = nearest_above(parent, marked)[marked]
    result[above[above >= 0]] = False
    return result


def break_cycles(parent: Ints) -> Ints:
    """Make the first node of every parent cycle a root."""
    up, first = parent.copy(), np.arange(len(parent))
    live = np.flatnonzero(up >= 0)
    for _ in range(len(parent).bit_length()):
        above = up[live]
        first[live] = np.minimum(first[live], first[above])
        up[live] = up[above]
        live = live[up[live] >= 0]
        if not live.size:
            return parent
    # After more steps than there are nodes, whatever still climbs stands on a cycle.
    parent = parent.copy()
    parent[first[up[live]]] = -1
    return parent


def subtree_sums(parent: Ints, values: Ints) -> Ints:
    """Each node's value, plus those of all its descendants."""
    totals, up = values.copy(), parent.copy()
    live = np.flatnonzero(up >= 0)
    while live.size:
        np.add.at(totals, up[live], totals[live])
        up[live] = up[up[live]]
        live = live[up[live] >= 0]
    return totals


def holding(parent: Ints, marked: Flags) -> Flags:
    """The marked nodes and all their ancestors."""
    return subtree_sums(parent, marked.astype(np.int64)) > 0

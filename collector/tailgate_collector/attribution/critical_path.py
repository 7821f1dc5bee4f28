"""Gives every nanosecond of a tree's root to exactly one node.

Each parent's time is first shared out among its children, for all parents at once: times are
replaced by their ranks and the parents are laid end to end on one line, where a position is
`parent * width + rank`. The roots' intervals are then pushed down through those shares.
"""

from dataclasses import dataclass

import numpy as np

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Flags, Ints

# Overlaps and overruns of up to 1/100 of the parent are taken for measurement noise.
SLACK_DIVISOR = 100


@dataclass(frozen=True)
class Nodes:
    parent: Ints
    start: Ints
    end: Ints
    succeeded: Flags
    cancelled: Flags
    fills_gaps_only: Flags
    never_charged: Flags
    listens: Flags  # it fills only the gaps that no other child does


@dataclass(frozen=True)
class Segments:
    node: Ints
    start: Ints
    end: Ints

    def total(self, nodes: int) -> Ints:
        totals = np.zeros(nodes, np.int64)
        np.add.at(totals, self.node, self.end - self.start)
        return totals


@dataclass(frozen=True)
class CriticalPath:
    charged: Segments  # time that belongs to a node itself
    reached: Segments  # time that belongs to a node or to its descendants
    childless_ns: Ints  # per node, time with no child running, whether on the path or not


def trace_path(nodes: Nodes) -> CriticalPath:
    start = trees.fold_ancestors(nodes.parent, nodes.start, np.maximum)
    end = np.maximum(trees.fold_ancestors(nodes.parent, nodes.end, np.minimum), start)
    times, ranks = np.unique(np.concatenate([start, end]), return_inverse=True)
    line = _Line(times, *np.split(ranks, 2))
    cuts, owner = _share_out(nodes, line)
    charged, reached = _push_down(np.flatnonzero(nodes.parent < 0), line, cuts, owner)
    own = np.flatnonzero(owner[:-1] == cuts[:-1] // line.width)
    childless = line.segments(owner[own], cuts[own] % line.width, cuts[own + 1] % line.width)
    return CriticalPath(charged, reached, childless.total(len(start)))


@dataclass(frozen=True)
class _Line:
    times: Ints
    first: Ints  # the rank of each node's start, clipped to its ancestors
    last: Ints

    @property
    def width(self) -> int:
        return len(self.times)

    def rank_at_or_before(self, time: Ints) -> Ints:
        return np.searchsorted(self.times, time, "right") - 1

    def segments(self, node: Ints, first: Ints, last: Ints) -> Segments:
        return Segments(node, self.times[first], self.times[last])


def _share_out(nodes: Nodes, line: _Line) -> tuple[Ints, Ints]:
    """Return positions on the line, and which node owns the stretch after each (or -1)."""
    child = np.flatnonzero((nodes.parent >= 0) & (line.last > line.first) & ~nodes.never_charged)
    base = nodes.parent[child] * line.width
    # Of children that end together, the longest comes last and so is charged first.
    order = np.lexsort((-line.first[child], base + line.last[child]))
    child, base = child[order], base[order]
    starts, ends = base + line.first[child], base + line.last[child]

    everyone = np.arange(len(nodes.parent))
    own_starts, own_ends = (everyone * line.width + rank for rank in (line.first, line.last))
    cuts = _distinct(np.concatenate([own_starts, own_ends, starts, ends]))
    host = cuts // line.width
    owner = np.where(cuts < own_ends[host], host, -1)
    chain = _walk_back(nodes, line, child, ends)
    listens = nodes.listens[child]
    fillers = (listens, ~listens) if listens.any() else (slice(None),)
    for layer in (*fillers, chain):  # each is painted over those before it
        _paint(owner, cuts, child[layer], starts[layer], ends[layer])
    changes = np.ones(len(cuts), np.bool_)
    changes[1:] = owner[1:] != owner[:-1]
    return cuts[changes], owner[changes]


def _distinct(values: Ints) -> Ints:
    values = np.sort(values)  # several times quicker than np.unique's hashing
    return values.compress(np.append(True, values[1:] != values[:-1]))


def _walk_back(nodes: Nodes, line: _Line, child: Ints, ends: Ints) -> Ints:
    """From each parent's last child, step to the latest sibling that ended before it began."""
    parent = nodes.parent[child]
    slack = (nodes.end[parent] - nodes.start[parent]) // SLACK_DIVISOR
    outlives = nodes.end[child] - nodes.end[parent] > slack
    lost = _lost_race(nodes, line, child, ends, slack)
    aside = nodes.fills_gaps_only[child] | nodes.listens[child]
    candidate = np.flatnonzero(~(outlives | lost | aside))
    parent, ends = parent[candidate], ends[candidate]
    began = line.times[line.first[child[candidate]]]
    reach = parent * line.width + line.rank_at_or_before(began + slack[candidate])
    previous = np.minimum(np.searchsorted(ends, reach, "right"), np.arange(len(ends))) - 1
    previous[parent[previous] != parent] = -1
    visited = np.diff(parent, append=-1) != 0
    while (steps := previous[visited & (previous >= 0)]).size:
        visited[steps] = True
        previous = np.where(previous >= 0, previous[previous], -1)
    return candidate.compress(visited)


def _lost_race(nodes: Nodes, line: _Line, child: Ints, ends: Ints, slack: Ints) -> Flags:
    """Children that were cancelled just after a sibling succeeded."""
    lost = np.zeros(len(child), np.bool_)
    cancelled, wins = np.flatnonzero(nodes.cancelled[child]), ends[nodes.succeeded[child]]
    if cancelled.size and wins.size:
        end = ends[cancelled]
        win = wins[np.searchsorted(wins, end, "right") - 1]
        delay = line.times[end % line.width] - line.times[win % line.width]
        is_sibling = win // line.width == end // line.width
        lost[cancelled] = is_sibling & (win <= end) & (delay <= slack[cancelled])
    return lost


def _paint(owner: Ints, cuts: Ints, child: Ints, starts: Ints, ends: Ints) -> None:
    """Give each stretch to the latest-ending child that covers it. `ends` is sorted."""
    if not child.size:
        return
    earliest_from_here = np.minimum.accumulate(starts[::-1])[::-1]
    latest = np.searchsorted(earliest_from_here, cuts, "right") - 1
    covered = (latest >= 0) & (cuts < ends[latest])
    owner[covered] = child[latest[covered]]


def _push_down(roots: Ints, line: _Line, cuts: Ints, owner: Ints) -> tuple[Segments, Segments]:
    node = roots[line.last[roots] > line.first[roots]]
    first, last = line.first[node], line.last[node]
    charged, reached = [(node[:0], first[:0], last[:0])], [(node, first, last)]
    while node.size:
        base = node * line.width
        first_cut = np.searchsorted(cuts, base + first, "right") - 1
        count = np.searchsorted(cuts, base + last) - first_cut
        source = np.repeat(np.arange(len(node)), count)
        cut = np.arange(len(source)) + (first_cut - np.cumsum(count) + count)[source]
        first = np.maximum(cuts[cut] - base[source], first[source])
        last = np.minimum(cuts[cut + 1] - base[source], last[source])
        own = owner[cut] == node[source]
        node = owner[cut]
        charged.append((node[own], first[own], last[own]))
        node, first, last = node[~own], first[~own], last[~own]
        reached.append((node, first, last))
    return _joined(line, charged), _joined(line, reached)


def _joined(line: _Line, levels: list[tuple[Ints, Ints, Ints]]) -> Segments:
    return line.segments(*(np.concatenate(column) for column in zip(*levels, strict=True)))

"""Infers what waited for what. Spans do not say, so it is read from the order of siblings.

Of `n` nodes, node `i` starts at event `i` and ends at event `n + i`. Request `r` shows its first
token at event `2n + r`.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_analysis.stats import Flags, Floats, Ints
from tailgate_analysis.whatif.arrays import last_of_each, nearest, ranges
from tailgate_analysis.whatif.recording import Recording
from tailgate_analysis.whatif.schedule import Links, Schedule

_SLACK = 0.01  # of the parent, as on the critical path
_PROMPTLY_NS = 1e6
_NEIGHBOURS = 16
_WIDEST_JOIN = 128
_CONCURRENT_FROM = 0.02  # two kinds of span that overlap this often do not wait for each other
_BACKGROUND_FROM = 0.1


@dataclass(frozen=True)
class Structure:
    schedule: Schedule
    times: Floats  # of each event, as recorded
    owner: Ints  # the node whose own time is the gap before each event
    holds: Flags  # whether a node's parent waits for it
    live: Flags  # whether its request does
    label: Ints  # alike for nodes of one action, step and name under parents that are alike


class _Tree:
    def __init__(self, nodes: pl.DataFrame, label: Ints) -> None:
        self.size, self.label = len(nodes), label
        self.parent: Ints = nodes["parent"].to_numpy()
        self.start: Floats = nodes["start"].to_numpy().astype(float)
        self.end: Floats = nodes["end"].to_numpy().astype(float)
        self.length = self.end - self.start
        self.slack = _SLACK * self.length[self.parent]
        self._instants = np.sort(np.concatenate([self.start, self.end]))

    def place(self, node: Ints, time: Floats) -> Ints:
        """A key that sorts by parent, then by time."""
        rank = np.searchsorted(self._instants, time, "right")
        return np.asarray(self.parent[node] * (2 * self.size + 1) + rank)

    def in_order(self, node: Ints, time: Floats) -> tuple[Ints, Ints]:
        keys = self.place(node, time[node])
        order = np.argsort(keys, kind="stable")
        return node[order], keys[order]

    def first_sibling(self, node: Ints, keys: Ints) -> Ints:
        return np.searchsorted(keys, self.parent[node] * (2 * self.size + 1))


def infer(recording: Recording) -> Structure:
    nodes, count = recording.nodes, len(recording.requests)
    tree = _Tree(nodes, _labels(recording))
    size, parent = tree.size, tree.parent
    everyone, child = np.arange(size), np.arange(count, size)
    holds = _holds(nodes, tree)
    live = nearest(parent, ~holds) < 0
    holder = child[holds[child]]
    before, after = _sequences(tree, holder, child)
    ttft = np.rint(recording.requests["ttft_ms"].to_numpy() * 1e6)
    ttft = np.fmin(ttft, tree.end[:count])  # an answer that is not streamed shows at its end
    token_links, showing = _first_tokens(tree, nodes["request"].to_numpy(), live, holder, ttft)
    links = Links.joined(
        Links.after(parent[child], child),
        Links.after(everyone, size + everyone),
        Links.after(size + holder, size + parent[holder]),
        Links.after(size + before, after),
        _begun_midway(tree, holder, before, after),
        token_links,
    )
    owner = np.concatenate([np.where(parent < 0, everyone, parent), everyone, showing])
    times = np.concatenate([tree.start, tree.end, ttft])
    return Structure(Schedule(links, owner), times, owner, holds, live, tree.label)


def _labels(recording: Recording) -> Ints:
    nodes = recording.nodes
    own = pl.struct("step", pl.col("name").str.replace_all(r"[0-9a-f-]{8,}|\d+", "#")).hash()
    action = recording.requests["action"].gather(nodes["request"])
    alike = pl.struct(action=action, own=own, above=own.gather(pl.col("parent").clip(0))).hash()
    return nodes.select(alike.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def _holds(nodes: pl.DataFrame, tree: _Tree) -> Flags:
    def flag(name: str) -> Flags:
        return nodes[name].to_numpy()

    parent, label = tree.parent, tree.label
    outlives = nodes["overrun"].to_numpy() > tree.slack
    # Work that often outlives its parent is not waited for when it happens to end in time.
    often = np.bincount(label, outlives) >= np.maximum(_BACKGROUND_FROM * np.bincount(label), 2)
    background = often[label] & (tree.end[parent] - tree.end > tree.slack) & ~flag("is_server")

    cancelled = np.flatnonzero(flag("cancelled"))
    winners, keys = tree.in_order(np.flatnonzero(~flag("cancelled") & ~flag("failed")), tree.end)
    lost = flag("lost").copy()
    if len(winners):
        place = np.searchsorted(keys, tree.place(cancelled, tree.end[cancelled]), "right") - 1
        winner = winners[place]
        lost[cancelled] |= (
            (parent[winner] == parent[cancelled])
            & (np.abs(tree.end[cancelled] - tree.end[winner]) <= tree.slack[cancelled])
            & (tree.start[cancelled] < tree.end[winner])
        )

    # An HTTP span inside a timed model call only repeats its phases.
    phase = np.flatnonzero(flag("is_phase"))
    first, last = np.full(tree.size, np.inf), np.zeros(tree.size)
    np.minimum.at(first, parent[phase], tree.start[phase])
    np.maximum.at(last, parent[phase], tree.end[phase])
    shared = np.minimum(tree.end, last[parent]) - np.maximum(tree.start, first[parent])
    charged = nodes["critical_ms"].to_numpy() * 1e6
    repeats = ~flag("is_phase") & (shared > tree.length / 2) & ~(charged > tree.length / 2)
    aside = outlives | background | lost | repeats | flag("detached")
    return np.asarray((parent < 0) | ~(aside | _listeners(tree, charged, aside)))


def _listeners(tree: _Tree, charged: Floats, aside: Flags) -> Flags:
    """Spans that the critical path passed over, though they end last or only send a chunk."""
    has_parent = tree.parent >= 0
    childless = np.bincount(tree.parent[has_parent], minlength=tree.size) == 0
    passed_over = childless & (charged < tree.length / 2)
    work = np.flatnonzero(has_parent & ~passed_over & ~aside & (tree.length > tree.slack))
    last = np.zeros(tree.size)
    np.maximum.at(last, tree.parent[work], tree.end[work])
    ends_last = (last[tree.parent] > 0) & (tree.end > last[tree.parent])
    return np.asarray(passed_over & (ends_last | (tree.length < _PROMPTLY_NS)))


def _sequences(tree: _Tree, holder: Ints, child: Ints) -> tuple[Ints, Ints]:
    """Pairs of siblings of which the second starts after the first."""
    ended, keys = tree.in_order(holder, tree.end)
    if not len(ended):
        return ended, ended
    start, end = tree.start, tree.end
    reach = start[child] + np.minimum(tree.slack[child], tree.length[child] / 10)
    stop = np.searchsorted(keys, tree.place(child, reach), "right")
    # A join waits for all that were still running when the last of them started.
    last_start = np.maximum.accumulate(tree.place(ended, start[ended]))[stop - 1]
    joined = np.clip(stop - np.searchsorted(keys, last_start), _NEIGHBOURS, _WIDEST_JOIN)
    count = np.minimum(joined, stop - tree.first_sibling(child, keys))
    which, place = ranges(stop - count, count)
    before, after = ended[place], child[which]
    rank = np.empty(tree.size, np.int64)
    rank[np.lexsort((end, start))] = np.arange(tree.size)
    in_turn = (rank[before] < rank[after]) & (
        end[before] - start[after] <= tree.length[before] / 10
    )
    before, after = before[in_turn], after[in_turn]

    kept = ~_concurrent(tree, holder, before, after)
    # Whatever other requests show, a start right on the heels of an end is no chance.
    idle = start[after] - _ready(tree, before[kept], after[kept])[after]
    kept |= idle > 10 * np.abs(start[after] - end[before]) + _PROMPTLY_NS
    return before[kept], after[kept]


def _ready(tree: _Tree, before: Ints, after: Ints) -> Floats:
    ready = tree.start[tree.parent]
    np.maximum.at(ready, after, tree.end[before])
    return ready


def _running(tree: _Tree, holder: Ints) -> tuple[Ints, Ints]:
    """Pairs of siblings of which the second starts while the first is running."""
    begun, keys = tree.in_order(holder, tree.start)
    until = tree.end[begun] - np.minimum(tree.slack[begun], tree.length[begun] / 10) - 1
    following = np.arange(len(begun)) + 1
    count = np.searchsorted(keys, tree.place(begun, until), "right") - following
    which, place = ranges(following, np.clip(count, 0, _NEIGHBOURS))
    return begun[which], begun[place]


def _concurrent(tree: _Tree, holder: Ints, before: Ints, after: Ints) -> Flags:
    """Which pairs only happened to be in order, since their likes overlap in other requests."""

    def kind(one: Ints, other: Ints) -> Ints:
        labels = tree.label[one], tree.label[other]
        return np.asarray(np.minimum(*labels) * tree.size + np.maximum(*labels))

    overlapping, overlaps = np.unique(kind(*_running(tree, holder)), return_counts=True)
    if not len(overlapping):
        return np.zeros(len(before), np.bool_)
    kinds = kind(before, after)
    place = np.searchsorted(overlapping, kinds).clip(max=len(overlapping) - 1)
    known = overlapping[place] == kinds
    in_order = np.bincount(place[known], minlength=len(overlapping))
    return np.asarray(known & (overlaps >= _CONCURRENT_FROM * (overlaps + in_order))[place])


def _begun_midway(tree: _Tree, holder: Ints, before: Ints, after: Ints) -> Links:
    """Work that begins late in a sibling, with nothing else to prompt it, feeds on that sibling."""
    running, node = _running(tree, holder)
    elapsed = tree.start[node] - tree.start[running]
    idle = tree.start[node] - _ready(tree, before, after)[node]
    feeds = (
        (tree.label[running] != tree.label[node])
        & (elapsed > tree.length[running] / 2)
        & (idle > np.maximum(5 * tree.slack[node], _PROMPTLY_NS))
    )
    running, node = running[feeds], node[feeds]
    return Links(node, running, tree.size + running, elapsed[feeds] / tree.length[running])


def _first_tokens(
    tree: _Tree, request: Ints, live: Flags, holder: Ints, ttft: Floats
) -> tuple[Links, Ints]:
    """A first token comes within the node that began last, after whatever ended just before."""
    size, moment = tree.size, ttft[request]
    around = np.flatnonzero(live & (tree.start <= moment) & (moment < tree.end) | (tree.parent < 0))
    showing = around[last_of_each(request[around], tree.start[around], around)]
    done = tree.end <= moment
    inside = holder[done[holder] & (tree.parent[holder] == showing[request[holder]])]
    gates = live & done & (tree.end > tree.start[showing][request]) & (tree.parent >= 0)
    ended = np.concatenate([inside, np.flatnonzero(gates & (moment - tree.end < _PROMPTLY_NS))])
    sources = np.concatenate([showing, size + ended])
    return Links.after(sources, 2 * size + request[np.concatenate([showing, ended])]), showing

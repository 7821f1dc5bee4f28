"""Array idioms for ragged data."""

import numpy as np

from tailgate_analysis.stats import Flags, Ints


def ranges(first: Ints, count: Ints) -> tuple[Ints, Ints]:
    """Every `first[i] + k` for k below `count[i]`, as (i, that index)."""
    source = np.repeat(np.arange(len(count)), count)
    return source, np.arange(len(source)) + (first - np.cumsum(count) + count)[source]


class Lookup:
    """Finds the rows that hold a key, for keys from 0 to below `size`."""

    def __init__(self, keys: Ints, size: int) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._bounds = np.searchsorted(keys[self._order], np.arange(size + 1))

    def rows(self, wanted: Ints) -> tuple[Ints, Ints]:
        """Pairs of a place in `wanted` and a row with that key."""
        first = self._bounds[wanted]
        source, place = ranges(first, self._bounds[wanted + 1] - first)
        return source, self._order[place]


def nearest(parent: Ints, marked: Flags) -> Ints:
    """The closest marked node among each node and its ancestors, or -1."""
    found = np.where(marked, np.arange(len(parent)), parent)
    while (open_ := (found >= 0) & ~marked[found]).any():
        found[open_] = found[found[open_]]
    return found


def outermost(parent: Ints, marked: Flags) -> Flags:
    return marked & ((parent < 0) | (nearest(parent, marked)[parent] < 0))


def last_of_each(group: Ints, *order: np.ndarray) -> Ints:
    """The row that sorts last in each group, by the first of `order`, then by the next."""
    rows = np.lexsort((*reversed(order), group))
    return rows.compress(np.diff(group[rows], append=-2) != 0)

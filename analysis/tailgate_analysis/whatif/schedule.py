"""Events that wait for other events, timed for all requests at once."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from tailgate_analysis.stats import Floats, Ints
from tailgate_analysis.whatif.arrays import Lookup


@dataclass(frozen=True)
class Links:
    """Each `target` waits for a moment `share` of the way from `source` to `until`."""

    target: Ints
    source: Ints
    until: Ints
    share: Floats

    @staticmethod
    def after(source: Ints, target: Ints) -> "Links":
        return Links(target, source, source, np.zeros(len(source)))

    @staticmethod
    def joined(*parts: "Links") -> "Links":
        columns = zip(*(part._columns for part in parts), strict=True)
        return Links(*map(np.concatenate, columns))

    def __getitem__(self, rows: np.ndarray | slice) -> "Links":
        return Links(*(column[rows] for column in self._columns))

    def moments(self, times: Floats) -> Floats:
        moments: Floats = times[self.source]
        if self._is_partial:
            moments = moments + np.rint(self.share * (times[self.until] - moments))
        return moments

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.target, self.source, self.until, self.share

    @cached_property
    def _is_partial(self) -> bool:
        return bool(self.share.any())


@dataclass(frozen=True)
class Schedule:
    """An event happens a gap after the last thing that it waits for, and never before its floor.

    Times are whole nanoseconds held as floats, so the recorded gaps give back the recorded times.
    """

    links: Links
    floor: Ints  # for each event, one that it waits for directly or not

    def gaps(self, times: Floats) -> Floats:
        ready = np.zeros(len(times))
        np.maximum.at(ready, self.links.target, self.links.moments(times))
        return times - ready

    def times(self, gaps: Floats) -> Floats:
        times = np.zeros(len(gaps))
        for links, first, events, floor in self._waves:
            ready = np.maximum.reduceat(links.moments(times), first)
            times[events] = np.maximum(ready + gaps[events], times[floor])
        return times

    @cached_property
    def _waves(self) -> list[tuple[Links, Ints, Ints, Ints]]:
        """The links in groups, each of which needs only the events of those before it."""
        size, target = len(self.floor), self.links.target
        waiting, wave = np.bincount(target, minlength=size), np.zeros(size, np.int64)
        leaving, ready, number = Lookup(self.links.until, size), np.flatnonzero(waiting == 0), 0
        while len(ready):
            reached = target[leaving.rows(ready)[1]]
            np.subtract.at(waiting, reached, 1)
            ready = np.sort(reached[waiting[reached] == 0])
            ready = ready[np.diff(ready, prepend=-1) != 0]
            number += 1
            wave[ready] = number
        ordered = self.links[np.argsort(wave[target] * size + target)]
        waves = []
        for low, high in pairwise(np.searchsorted(wave[ordered.target], np.arange(1, number + 1))):
            links = ordered[low:high]
            first = np.flatnonzero(np.diff(links.target, prepend=-1))
            waves.append((links, first, links.target[first], self.floor[links.target[first]]))
        return waves

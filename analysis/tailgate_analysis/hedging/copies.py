"""How long a second copy would take: as long as a similar call did, at about that moment.

Drawing from all calls would promise that a long answer's copy is short, and that a copy escapes
the slow spell in which it is sent. So the donor is one of the nearest calls in time, of the same
kind and the nearest size, and its time is corrected for what difference in size remains.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from tailgate_analysis.hedging.calls import Calls
from tailgate_analysis.stats import Floats, Ints, median_fit

FEWEST_ALIKE = 20

_NEIGHBOURS = 8
_DONORS = 4  # of those, the nearest in size
_ENOUGH_RACES = 16_000
_FIT_ROUNDS = 20
_TINY_MS = 1e-3


@dataclass(frozen=True)
class _Kind:
    calls: Ints
    growth: float  # a call's deviation from its usual time grows with that time to this power


class Copies:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._draws = min(max(_ENOUGH_RACES // len(calls), 1), _DONORS)
        self._usual = np.ones(len(calls))  # the median time for a call's size
        self._pace = np.ones(len(calls))  # the factor on that, around when it ran
        self._kinds: list[_Kind] = []
        order = np.argsort(calls.kind, kind="stable")
        for alike in np.split(order, np.flatnonzero(np.diff(calls.kind[order])) + 1):
            if calls.answered[alike].sum() >= FEWEST_ALIKE:
                self._kinds.append(self._fit(alike))

    @property
    def covered(self) -> int:
        """How many calls have enough like them to draw from."""
        return sum(len(kind.calls) for kind in self._kinds)

    def _fit(self, alike: Ints) -> _Kind:
        calls = self._calls
        answered = alike[calls.answered[alike]]
        times = calls.answer_ms[answered]
        design = np.column_stack([np.ones(len(alike)), calls.sizes[alike]])
        least = max(1e-3 * float(np.median(times)), _TINY_MS)
        usual = design @ median_fit(design[calls.answered[alike]], times, _FIT_ROUNDS, least)
        self._usual[alike] = usual.clip(max(np.quantile(times, 0.01), _TINY_MS))
        usual = self._usual[answered]
        pace = scipy.ndimage.median_filter(times / usual, _NEIGHBOURS + 1, mode="mirror")
        self._pace[answered] = pace
        deviation = np.abs(times - pace * usual)
        growth, apart = 0.0, deviation > _TINY_MS
        if apart.sum() >= FEWEST_ALIKE and np.log(usual[apart]).std() > 0.01:
            growth = np.polyfit(np.log(usual[apart]), np.log(deviation[apart]), 1)[0]
        return _Kind(alike, float(np.clip(growth, 0, 1)))

    def near(self, delay_ms: float) -> Floats:
        """Rows of times for copies sent after this delay; infinite where one fails."""
        started = self._calls.started_ms
        times = np.full((self._draws, len(started)), np.inf)
        for kind in self._kinds:
            count, own = len(kind.calls), np.arange(len(kind.calls))
            sent = np.searchsorted(started[kind.calls], started[kind.calls] + delay_ms)
            first = np.clip(sent - _NEIGHBOURS // 2 - 1, 0, count - _NEIGHBOURS - 1)
            others = first[:, None] + np.arange(_NEIGHBOURS)
            others += (first <= own)[:, None] & (others >= own[:, None])
            times[:, kind.calls] = self._like(kind, kind.calls[others], paced=True)
        return times

    def at_any_time(self, by_size: bool) -> Floats:
        """What copies would take if there were no slow spells, or no long answers either."""
        calls, random = self._calls, np.random.default_rng(0)
        times = np.full((self._draws, len(calls)), np.inf)
        for kind in self._kinds:
            donors = random.choice(kind.calls, (len(kind.calls), _NEIGHBOURS))
            plain = np.where(calls.answered, calls.answer_ms, np.inf)[donors[:, : self._draws].T]
            times[:, kind.calls] = self._like(kind, donors, paced=False) if by_size else plain
        return times

    def _like(self, kind: _Kind, candidates: Ints, paced: bool) -> Floats:
        usual, calls = self._usual[kind.calls, None], self._calls
        # Among calls of one size, chance decides, and each row of draws is like any other.
        jitter = np.random.default_rng(0).random(candidates.shape)
        unlike = np.abs(np.log(self._usual[candidates] / usual)) + 0.05 * jitter
        nearest = np.argsort(unlike, axis=1)[:, :_DONORS]
        drawn = np.random.default_rng(1).permuted(nearest, axis=1)[:, : self._draws]
        donor = np.take_along_axis(candidates, drawn, 1)
        theirs, pace = self._usual[donor], self._pace[donor] if paced else 1
        deviation = (calls.answer_ms[donor] - pace * theirs) * (usual / theirs) ** kind.growth
        fastest = np.minimum(calls.answer_ms[donor], calls.answer_ms[donor] * usual / theirs)
        times = np.maximum(pace * usual + deviation, fastest)
        return np.where(calls.answered[donor], times, np.inf).T

    def reach_ms(self) -> float:
        """How far apart a call's donors usually are: a shorter spell cannot be seen."""
        started = self._calls.started_ms
        spans = [
            started[kind.calls[_NEIGHBOURS:]] - started[kind.calls[:-_NEIGHBOURS]]
            for kind in self._kinds
        ]
        return float(np.median(np.concatenate(spans)))

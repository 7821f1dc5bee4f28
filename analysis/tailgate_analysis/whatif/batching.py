"""A continuous-batching engine on plain arrays: its time per token, and a simulation of it.

Every running call gets a token in each turn, and a turn takes longer the more calls are running.
Prompts are read one at a time, which holds up decoding for a fitted share of that time.
"""

import heapq
import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import scipy

from tailgate_analysis.stats import Floats, Ints

_CALLS_FOR_A_KNOT = 60
_MOST_KNOTS = 5
_OUTLIER = 0.1  # a relative error in tokens beyond which a call counts for less


@dataclass(frozen=True)
class Occupancy:
    """The recorded time, cut wherever a prefill or a decode begins or ends."""

    length: Floats
    decoding: Ints  # how many calls, in each piece
    prefilling: Ints
    first: Ints  # the first piece of each call's decode
    last: Ints  # the piece after it

    @staticmethod
    def of(prefill: Floats, first_token: Floats, end: Floats) -> "Occupancy":
        cuts, place = np.unique(np.concatenate([prefill, first_token, end]), return_inverse=True)
        began, first, last = np.split(place, 3)
        prefills, decodes, ends = (
            np.bincount(each, minlength=len(cuts)).cumsum()[:-1] for each in (began, first, last)
        )
        return Occupancy(np.diff(cuts), decodes - ends, prefills - decodes, first, last)

    def during(self, rate: Floats | Ints) -> Floats:
        """The integral of a rate over each call's decode."""
        total = np.append(0, np.cumsum(rate * self.length))
        return np.asarray(total[self.last] - total[self.first])

    def mean_running(self) -> Floats:
        lengths = self.during(np.ones(len(self.length)))
        return np.asarray(self.during(self.decoding) / lengths.clip(1))

    def running_at(self, shares: Floats) -> Floats:
        """Quantiles of the number running, as the calls met it."""
        met = np.bincount(self.decoding, self.length * self.decoding).cumsum()
        return np.asarray(np.searchsorted(met, shares * met[-1]), np.float64)


@dataclass(frozen=True)
class Pace:
    """The time per token: rising, straight between its knots, and straight on after the last."""

    running: Floats
    token_ns: Floats
    stall: float  # the share of a prefill's time in which nothing is decoded

    def at(self, running: Floats | Ints) -> Floats:
        slope = np.diff(self.token_ns)[-1] / np.diff(self.running)[-1]
        beyond = np.maximum(running - self.running[-1], 0)
        return np.asarray(np.interp(running, self.running, self.token_ns) + slope * beyond)

    def tokens(self, seen: Occupancy) -> Floats:
        """How many each call would have made in its recorded time."""
        return seen.during((1 - self.stall * (seen.prefilling > 0)) / self.at(seen.decoding))


def fit_pace(seen: Occupancy, tokens: Floats) -> Pace:
    """`tokens` is NaN for a call that is not to be fitted. At least two must have run at once."""
    known = np.isfinite(tokens)
    count = min(2 + int(known.sum()) // _CALLS_FOR_A_KNOT, _MOST_KNOTS)
    # A knot that no call's mean lies near would be set by noise.
    means = seen.mean_running()[known]
    inner = np.quantile(means, [0.5, 0.8, 0.95][: count - 2]).round()
    inner = inner[(inner > 1.5 * np.quantile(means, 0.05)) & (inner < means.max() / 1.25)]
    knots = np.unique([1, *inner, seen.decoding.max()]).astype(np.float64)
    usual = float(np.median((seen.during(np.ones(len(seen.length))) / tokens)[known]))

    def pace(guess: Floats) -> Pace:
        return Pace(knots, usual * guess[:-1].cumsum(), float(guess[-1]))

    fitted = scipy.optimize.least_squares(
        lambda guess: np.log((pace(guess).tokens(seen) / tokens)[known].clip(1e-3)),
        [0.7, *np.diff(knots) / knots[-1], 0.5],
        bounds=([0.01, *np.zeros(len(knots))], [*np.full(len(knots), np.inf), 1]),
        loss="soft_l1",
        f_scale=_OUTLIER,
        max_nfev=30,
    )
    return pace(fitted.x)


def simulate(pace: Pace, slots: float, arrival: Floats, prefill: Floats, tokens: Floats) -> Floats:
    """Rows of when each call's prefill begins, its first token comes, and it ends."""
    count = len(arrival)
    token_ns = pace.at(np.arange(count + 1)).tolist()
    coming = deque(np.argsort(arrival, kind="stable").tolist())
    arrives, reads, makes = arrival.tolist(), prefill.tolist(), tokens.tolist()
    began, first, ended = ([0.0] * count for _ in range(3))
    running: list[tuple[float, int]] = []  # by the turn in which each ends
    now, turn, reading, read_at = min(arrives), 0.0, -1, math.inf
    while coming or running or reading >= 0:
        speed = (1 - pace.stall * (reading >= 0)) / token_ns[len(running)]
        ends_at = now + max(running[0][0] - turn, 0) / speed if running and speed else math.inf
        has_room = coming and reading < 0 and len(running) < slots
        admits_at = max(arrives[coming[0]], now) if has_room else math.inf
        moment = min(ends_at, read_at, admits_at)
        turn = turn + (moment - now) * speed if running else 0
        now = moment
        if now == ends_at:
            ended[heapq.heappop(running)[1]] = now
        elif now == read_at:
            heapq.heappush(running, (turn + makes[reading], reading))
            first[reading], reading, read_at = now, -1, math.inf
        else:
            reading = coming.popleft()
            began[reading], read_at = now, now + reads[reading]
    return np.array([began, first, ended])

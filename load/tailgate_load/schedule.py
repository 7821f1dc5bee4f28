"""When each request is due, whatever became of those before it."""

import random
from collections.abc import Iterator

from tailgate_load.plan import Plan


def warm_up_times(plan: Plan) -> list[float]:
    """Seconds before the start, so negative. A replay is not used up by its warm-up."""
    count = int(plan.warm_up * plan.mean_rate)
    return [at - count / plan.mean_rate for at in _drawn(plan, count, f"warm-up {plan.seed}")]


def measured_times(plan: Plan) -> Iterator[float]:
    """Seconds from the start. Unless it is a replay, the last is the end of the run."""
    if not isinstance(plan.arrivals, str):
        first, speed = plan.arrivals[0], plan.mean_rate / plan.recorded_rate
        yield from ((at - first) / speed for at in plan.arrivals)
        return
    count = max(round(plan.longest_s * plan.mean_rate), 1)
    count = min(count, plan.requests or count)
    yield from _drawn(plan, count, str(plan.seed))
    yield count / plan.mean_rate if count == plan.requests else plan.longest_s


def _drawn(plan: Plan, count: int, seed: str) -> Iterator[float]:
    """`count` times from zero on.

    A Poisson process with a known count is that many uniform times, drawn here in order. Fixing
    the count keeps a short run at the rate that was asked for.
    """
    chance, length_s = random.Random(seed), count / plan.mean_rate
    at = 0.0
    for sent in range(1, count + 1):
        yield at
        if plan.arrivals == "constant":
            at = sent / plan.mean_rate
        elif sent < count:
            at += (length_s - at) * (1 - chance.random() ** (1 / (count - sent)))

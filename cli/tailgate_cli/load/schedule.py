"""When each request is due, whatever became of those before it."""

import random
from collections.abc import Iterator
from itertools import count, takewhile

from tailgate_cli.load.plan import Plan


def warm_up_times(plan: Plan) -> list[float]:
    """Seconds before the start, so negative. A replay is not used up by its warm-up."""
    times = _drawn(plan, f"warm-up {plan.seed}", first=1)
    return [-at for at in takewhile(lambda at: at <= plan.warm_up, times)][::-1]


def measured_times(plan: Plan) -> Iterator[float]:
    """Seconds from the start. Only a replay ever ends."""
    if isinstance(plan.arrivals, str):
        return _drawn(plan, str(plan.seed), first=0)
    first, speed = plan.arrivals[0], plan.mean_rate / plan.recorded_rate
    return ((at - first) / speed for at in plan.arrivals)


def _drawn(plan: Plan, seed: str, first: int) -> Iterator[float]:
    rate = plan.mean_rate
    if plan.arrivals == "constant":
        yield from (number / rate for number in count(first))
    # One seed gives every rate of a sweep the same bursts, so that only the rate differs.
    chance = random.Random(seed)
    at = first * chance.expovariate(rate)
    while True:
        yield at
        at += chance.expovariate(rate)

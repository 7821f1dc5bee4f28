"""Shares a percentile's change out among the steps.

Subtracting two breakdowns is too noisy, as other requests lie near the percentile each time.
Instead each step's times are swapped, rank for rank, for those of the other sample, and the
percentile is taken again. A step's Shapley share is its effect averaged over orders of swapping.
"""

import math
from collections.abc import Collection

import numpy as np

from tailgate_analysis.selection import STEP_VALUE, Sample
from tailgate_analysis.stats import Floats

_ORDERS = 6  # each is also taken backwards
_MOST_STEPS = 60


def step_shares(
    baseline: Sample,
    candidate: Sample,
    metric: str,
    percent: float,
    change: float,
    only: Collection[str] = (),
) -> dict[str, float]:
    """Milliseconds for each step, summing to `change`. Both samples are unweighted."""
    value = STEP_VALUE[metric]
    before, after = (side.step_means(value) for side in (baseline, candidate))
    shares = {step: 0.0 for step in before | after if before.get(step) or after.get(step)}
    among = [step for step in shares if not only or step in only]
    steps = sorted(among, key=lambda s: (-max(before.get(s, 0), after.get(s, 0)), s))[:_MOST_STEPS]
    if not steps:
        return {}
    old, new = (
        np.nan_to_num([side.step(step, value) for step in steps]) for side in (baseline, candidate)
    )
    forward = _shapley(baseline.metric(metric), swap_by_rank(old, new) - old, percent)
    backward = _shapley(candidate.metric(metric), swap_by_rank(new, old) - new, percent)
    effects = (forward - backward) / 2
    # What is left comes from steps coinciding differently, and has no owner of its own.
    sizes = np.abs(effects) if effects.any() else np.ones(len(steps))
    effects += (change - effects.sum()) * sizes / sizes.sum()
    return shares | dict(zip(steps, effects.tolist(), strict=True))


def swap_by_rank(times: Floats, others: Floats) -> Floats:
    """Each row of `times`, with every value replaced by that of the same rank in `others`."""
    count = times.shape[1]
    shuffle = np.random.default_rng(0).permutation(count)  # so that ties do not follow the clock
    order = shuffle[np.argsort(times[:, shuffle], axis=1)]
    ranks = ((np.arange(count) + 0.5) * others.shape[1] / count).astype(int)
    swapped = np.empty_like(times)
    np.put_along_axis(swapped, order, np.sort(others, axis=1)[:, ranks], axis=1)
    return swapped


def _shapley(totals: Floats, changes: Floats, percent: float) -> Floats:
    rank = max(math.ceil(len(totals) * percent / 100), 1) - 1
    reach = min(rank, len(totals) - 1 - rank) // 10

    def level(values: Floats) -> float:
        return float(np.sort(values)[rank - reach : rank + reach + 1].mean())

    rng, effects = np.random.default_rng(0), np.zeros(len(changes))
    orders = [rng.permutation(len(changes)) for _ in range(_ORDERS)]
    for order in orders + [order[::-1] for order in orders]:
        values, previous = totals.copy(), level(totals)
        for step in order:
            values += changes[step]
            effects[step] += (current := level(values)) - previous
            previous = current
    return effects / (2 * _ORDERS)

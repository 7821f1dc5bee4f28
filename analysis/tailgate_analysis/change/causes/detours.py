"""A change that comes from more requests going the long way: a cache's misses, or retries."""

from dataclasses import replace

import numpy as np
import polars as pl

from tailgate_analysis.change.causes.explanation import with_steps
from tailgate_analysis.change.causes.factors import is_retry, is_wait, retries_reason
from tailgate_analysis.change.causes.growth import mean_growth, ratio_growth
from tailgate_analysis.change.causes.sides import Requests
from tailgate_analysis.change.model import Comparison, StepChange
from tailgate_analysis.stats import Flags

_MOST_OF_IT = 0.5
_MOST_CACHES = 10
_MOST_STEPS = 20


def with_cache_misses(comparison: Comparison, *sides: Requests) -> Comparison:
    """The steps that a hit spares become knock-ons of the cache whose hit rate fell."""
    lookups = [side.reader.cache_lookups(side.part) for side in sides]
    caches = (
        lookups[0].group_by("step", "name").len().sort(-pl.col("len").cast(int), "name", "step")
    )
    found = []
    for step, name, _ in caches.head(_MOST_CACHES).rows():
        own = [each.filter(step=step, name=name) for each in lookups]
        asked = [side.among(rows) for side, rows in zip(sides, own, strict=True)]
        missed = [side.among(rows.filter("missed")) for side, rows in zip(sides, own, strict=True)]
        misses = ratio_growth(
            *((m.astype(float), a.astype(float)) for m, a in zip(missed, asked, strict=True))
        )
        if misses.size and (spared := _lengthened(comparison, sides, missed)):
            found.append((sum(each.change_ms for each in spared), step, name, misses, spared))
    if not found:
        return comparison
    _, step, name, misses, spared = max(found, key=lambda cache: cache[0])
    if step == "other":  # the request's own span was tagged
        step = name = "cache"
    steps = {each.step: each for each in comparison.steps}
    for each in spared:
        reason = f"grew because {name} missed more"
        steps[each.step] = replace(each, cause="knock_on", reason=reason, behind=step)
    what = "more" if "cache" in step.lower() else "its cache more"
    where = "" if name == step else f" in {name}"
    reason = f"missed {what}{where} (hit rate {1 - misses.before:.0%} to {1 - misses.after:.0%})"
    cache = steps.get(step, StepChange(step, 0.0))
    steps[step] = replace(cache, cause="more_calls", reason=reason, behind=None)
    return with_steps(comparison, list(steps.values()))


def with_retries(comparison: Comparison, *sides: Requests) -> Comparison:
    """Finds retries that are no steps of their own, and says what the server answered."""
    attempts = [side.reader.retried_calls(side.part) for side in sides]
    retried = [side.among(rows) for side, rows in zip(sides, attempts, strict=True)]
    growth = mean_growth([each.astype(float) for each in retried])
    if not growth.size:
        return comparison
    named = [step for step in comparison.steps if step.cause == "retries"]
    if not any(is_retry(step.step) for step in named):
        named = [s for s in _lengthened(comparison, sides, retried) if not is_wait(s.step)]
    reason = retries_reason(growth, attempts[1]["status"].drop_nulls().mode().min())
    steps = [
        replace(step, cause="retries", reason=reason, behind=None) if step in named else step
        for step in comparison.steps
    ]
    return with_steps(comparison, steps)


def _lengthened(
    comparison: Comparison, sides: tuple[Requests, ...], taken: list[Flags]
) -> list[StepChange]:
    """The steps whose growth is mostly what the larger share of detours would give by itself."""
    found = []
    for step in comparison.steps[:_MOST_STEPS]:
        times = [side.times(step.step) for side in sides]
        # A detour's cost is best taken from the baseline, where no other fault adds to it.
        long, short = (
            next((t[r].mean() for t, r in zip(times, rows, strict=True) if r.sum() >= 5), np.nan)
            for rows in (taken, [~each for each in taken])
        )
        expected = (taken[1].mean() - taken[0].mean()) * (long - short)
        grown = times[1].mean() - times[0].mean()
        # More work also crowds what does it, by more than its own length.
        is_crowded = short < _MOST_OF_IT * long and step.cause in ("more_calls", "knock_on")
        is_new = step.presence == "appeared" and times[1][~taken[1]].any()
        is_explained = expected >= _MOST_OF_IT * grown or is_crowded
        if step.change_ms > 0 and grown > 0 and is_explained and not is_new:
            found.append(step)
    return found

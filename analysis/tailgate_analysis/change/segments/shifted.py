"""Finds the attribute whose values' shares of traffic explain most of a change."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_analysis.change.matching.mix import (
    at_same_mix,
    has_shifted,
    may_excuse,
    shares,
    strata_of,
)
from tailgate_analysis.change.segments.labels import Key
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import Floats

_SIGNIFICANCE = 0.001
_AS_GOOD = 0.85  # a key with fewer values is preferred if it explains this much of the best
_LEAST_LABELLED = 0.02
_LABELLED = 0.5


@dataclass(frozen=True)
class Mix:
    segment: str  # the slow value that gained most
    baseline_share: float
    candidate_share: float
    alike: list[Sample]  # both sides at one mix
    is_excuse: bool  # no release can have caused it
    values: int
    mean_ms: float  # by which the shift alone raises the mean


def shifted_mix(sides: list[Sample], keys: list[Key], metric: str) -> Mix | None:
    found = [mix for key in keys if (mix := _mix(sides, key, metric, len(keys)))]
    best = max((mix.mean_ms for mix in found), default=0)
    good = (mix for mix in found if mix.mean_ms >= _AS_GOOD * best)
    # What the release itself changed comes first, so that nothing excuses it by coincidence.
    return min(good, key=lambda mix: (mix.is_excuse, mix.values), default=None)


def _mix(sides: list[Sample], key: Key, metric: str, keys: int) -> Mix | None:
    labelled = [
        pairs["row"].n_unique() / len(side) for pairs, side in zip(key.pairs, sides, strict=True)
    ]
    is_inner = key.origins == {"inner"}  # it is absent wherever its span did not run
    if key.origins == {"resource"} or min(labelled) < (_LABELLED if is_inner else _LEAST_LABELLED):
        return None
    strata, names = strata_of([_labels(p, len(s)) for p, s in zip(key.pairs, sides, strict=True)])
    if not has_shifted(strata, _SIGNIFICANCE / keys):
        return None
    was, now = shares(sides, strata)
    if not (alike := at_same_mix(sides, strata, (was + now) / 2)):
        return None
    mean_ms = _mean_change(sides, metric) - _mean_change(alike, metric)
    times = np.nan_to_num(np.concatenate([side.metric(metric) for side in sides]))
    codes = np.concatenate(strata)
    slowness = np.bincount(codes, times - times.mean()) / np.bincount(codes)
    gained = int((np.maximum(now - was, 0) * slowness).argmax())
    if mean_ms <= 0 or now[gained] <= was[gained]:
        return None
    value = "(none)" if names[gained] is None else names[gained]
    is_excuse = may_excuse(key.name) and (names[gained] is not None or not is_inner)
    figures = float(was[gained]), float(now[gained])
    return Mix(f"{key.name}={value}", *figures, alike, is_excuse, len(names), mean_ms)


def _labels(pairs: pl.DataFrame, count: int) -> pl.Series:
    joined = pairs.group_by("row").agg(pl.col("value").sort().str.join(","))
    return pl.Series([None] * count, dtype=pl.String).scatter(joined["row"], joined["value"])


def _mean_change(sides: list[Sample], metric: str) -> float:
    def mean(values: Floats, weight: Floats) -> float:
        known = ~np.isnan(values)
        return float((values * weight)[known].sum() / max(weight[known].sum(), 1e-12))

    before, after = (mean(side.metric(metric), side.weight) for side in sides)
    return after - before

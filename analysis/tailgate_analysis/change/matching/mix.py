"""Weights two samples to the same mix of traffic."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import scipy

from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import Floats, Ints

_FEWEST_IN_STRATUM = 10
_LEAST_SHARED = 0.5
# What a release can change is a cause, and never an excuse.
_RELEASES_DOING = re.compile(
    r"token|cache|model|call|retr(y|ies)|attempt|resend|status|error|exception|reject|cold|escalat"
    r"|release|version|variant|flag|experiment|fallback|prompt|score|queue|duration|ttft|_ms\b"
    r"|phase|pod|host|instance|container|thread|process|response|result|output|finish"
    r"|(?<![a-z])(gen_ai|llm|ai|db|server|peer|net|network|tailgate)\.",
    re.IGNORECASE,
)


def may_excuse(key_or_condition: str) -> bool:
    """Whether it describes who asked, or for what, which a release cannot have caused."""
    # Of quoted words, only the keys of attributes are names.
    names = re.sub(r"(->>?\s*'[^']*')|'[^']*'", lambda found: found[1] or "", key_or_condition)
    return not _RELEASES_DOING.search(names)


def strata_of(labels: list[pl.Series]) -> tuple[list[Ints], list[str | None]]:
    """Each side's labels as places in one list, which is also given."""
    names = pl.concat(labels).unique().sort(nulls_last=True)
    places = range(len(names))
    codes = [side.replace_strict(names, places, return_dtype=pl.Int64) for side in labels]
    return [side.to_numpy() for side in codes], names.to_list()


def shares(sides: list[Sample], strata: list[Ints]) -> Floats:
    """For each side, each stratum's share of its requests."""
    size = max(int(each.max(initial=0)) for each in strata) + 1
    totals = np.array([np.bincount(c, s.weight, size) for s, c in zip(sides, strata, strict=True)])
    return np.asarray(totals / totals.sum(axis=1, keepdims=True))


def has_shifted(strata: list[Ints], significance: float) -> bool:
    """By the chi-squared test."""
    size = max(int(each.max(initial=0)) for each in strata) + 1
    counts = np.array([np.bincount(each, minlength=size) for each in strata])
    counts = counts[:, counts.any(axis=0)]
    if counts.shape[1] < 2 or not counts.any(axis=1).all():
        return False
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = (np.square(counts - expected) / expected).sum()
    return bool(scipy.special.chdtrc(counts.shape[1] - 1, statistic) < significance)


def at_same_mix(
    sides: list[Sample], strata: list[Ints], mix: Floats, least_shared: float = _LEAST_SHARED
) -> list[Sample] | None:
    """Both weighted to `mix`, without the strata that either lacks. None if those are too many."""
    found = shares(sides, strata)
    counts = np.array([np.bincount(each, minlength=found.shape[1]) for each in strata])
    is_shared = counts.min(axis=0) >= _FEWEST_IN_STRATUM
    if found[:, is_shared].sum(axis=1).min() < least_shared:
        return None
    factors = np.where(is_shared, mix / mix[is_shared].sum() / np.maximum(found, 1e-12), 0)
    return [
        replace(side, weight=side.weight * factor[codes])[is_shared[codes]]
        for side, codes, factor in zip(sides, strata, factors, strict=True)
    ]

"""Finds the test cases that both sides of a comparison ran."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate.attributes import TEST_CASE
from tailgate_analysis.selection import (
    MOST_EXACT,
    MOST_IN_DETAIL,
    Sample,
    Traffic,
    load_attributes,
    load_more,
)
from tailgate_analysis.stats import FEWEST_PAIRS, Ints
from tailgate_analysis.text import counted, nearest_name
from tailgate_budgets import TailgateError
from tailgate_sql.read import dimension

_MOST_SEARCHED = 2000  # requests, for a key to suggest
_MOST_ACTIONS_SEARCHED = 8
_MOSTLY = 0.8
_MOST_REPEATS = 10
_LIKE_A_CASE = re.compile(r"(?i)case|test|prompt|question|example")


@dataclass(frozen=True)
class Cases:
    """The requests of the cases that are on both sides, the baseline's first."""

    key: str
    names: Sequence[str]
    samples: Sequence[Sample]
    of_request: Sequence[Ints]  # places in `names`
    left_out: Sequence[int] = (0, 0)  # requests of no such case

    @property
    def cover_candidate(self) -> bool:
        return len(self.samples[1]) >= self.left_out[1]

    @property
    def notes(self) -> list[str]:
        return [
            f"Left out: {counted(count, 'request')} of the {side} with no {self.key} in common."
            for side, count in zip(("baseline", "candidate"), self.left_out, strict=True)
            if count
        ]


def shared_cases(sides: Sequence[Traffic], action: str, key: str | None) -> Cases | None:
    """By `key`, or else by the usual attribute if that pairs most of the candidate's requests."""
    samples = [side.sample(action, MOST_EXACT) for side in sides]
    if not all(map(len, samples)) or (key is None and max(map(len, samples)) > MOST_IN_DETAIL):
        return None
    if any(sample.weights is not None for sample in samples):
        if key is None:
            return None
        raise TailgateError(
            f"the requests of {action!r} were sampled unevenly, which would bias their pairs; "
            "drop --pair-by, or record every request"
        )
    labels = [
        load_more(side.reader, sample, case=dimension(key or TEST_CASE))["case"].cast(pl.String)
        for side, sample in zip(sides, samples, strict=True)
    ]
    cases = matched(key or TEST_CASE, samples, labels)
    return cases if cases and (key or cases.cover_candidate) else None


def matched(key: str, samples: Sequence[Sample], labels: Sequence[pl.Series]) -> Cases | None:
    names = sorted(set(labels[0].drop_nulls()) & set(labels[1].drop_nulls()))
    if not names:
        return None
    places = [
        each.replace_strict(names, range(len(names)), default=-1, return_dtype=pl.Int64).to_numpy()
        for each in labels
    ]
    return Cases(
        key,
        names,
        [sample[place >= 0] for sample, place in zip(samples, places, strict=True)],
        [place[place >= 0] for place in places],
        [int(np.count_nonzero(place < 0)) for place in places],
    )


def nothing_to_pair(sides: Sequence[Traffic], key: str) -> TailgateError:
    for name, side in zip(("baseline", "candidate"), sides, strict=True):
        values = side.reader.commonest(side.scope.filter, dimension(key), 2)
        if side.action_names and not any(value is not None for value in values):
            nearest = nearest_name(key, _own_attributes(side, side.action_names[0])["key"].unique())
            return TailgateError(
                f"no request of the {name} has {key!r} on its own span or resource; correct "
                "--pair-by" + (f" (the nearest is {nearest!r})" if nearest else ", or tag them")
            )
    return TailgateError(
        f"no action has a value of {key!r} on both sides; pair by one that names the test case"
    )


def likely_key(sides: Sequence[Traffic], action: str) -> str | None:
    """An attribute with many values, nearly all of them on both sides."""
    counts = [side.count(action) for side in sides]
    is_busy = action in sides[1].action_names[:_MOST_ACTIONS_SEARCHED]
    if not is_busy or not 0 < min(counts) <= max(counts) <= _MOST_SEARCHED:
        return None
    before, after = (
        dict(_own_attributes(side, action).group_by("key").agg(pl.col("value").unique()).rows())
        for side in sides
    )
    shared = {key: len(set(values) & set(before.get(key, ()))) for key, values in after.items()}
    fewest = max(FEWEST_PAIRS, counts[1] / _MOST_REPEATS)
    keys = [key for key in sorted(after) if shared[key] >= max(fewest, _MOSTLY * len(after[key]))]
    return max(keys, key=lambda key: (bool(_LIKE_A_CASE.search(key)), shared[key]), default=None)


def _own_attributes(side: Traffic, action: str) -> pl.DataFrame:
    return load_attributes(side, action).pairs.filter(origin="own")

"""The attributes that can split both sides of a comparison into segments."""

from dataclasses import dataclass

import polars as pl

from tailgate_analysis.change.causes.moved_spans import Requests
from tailgate_analysis.selection import (
    ALL_STEP_VALUES,
    LENGTHS,
    NOT_CAUSES,
    Sample,
    attributes_of,
    load_sample,
    quantities,
)

FEWEST_IN_SEGMENT = 20

_MOST_REQUESTS = 5000  # on each side
_MOST_KEYS = 100
# What befell a request is no place: retries are always "confined" to the calls that failed.
_OUTCOMES = r"status_code$|^(error|exception)\.|resend_count$"
# Of keys that split the requests alike, the name that people know comes first.
_BEST_KNOWN = ("release", "model", "region", "k8s.pod.name", "host.name", "k8s.node.name")


@dataclass(frozen=True)
class Key:
    name: str
    origins: frozenset[str]
    pairs: list[pl.DataFrame]  # for each side, `row` and `value`


def load_keys(baseline: Requests, candidate: Requests) -> tuple[list[Sample], list[Key]]:
    """A part of each side, and its keys that have a common value, best known first."""
    samples, frames = [], []
    for number, side in enumerate((baseline, candidate)):
        chosen = side.reader.pinned(side.reader.few(side.filter, side.count, _MOST_REQUESTS))
        samples.append(sample := load_sample(side.reader, chosen, ALL_STEP_VALUES))
        frames.append(attributes_of(side.reader, sample).pairs.with_columns(side=pl.lit(number)))
    key = pl.col("key")
    pairs = pl.concat(frames).filter(
        ~key.str.contains(f"{NOT_CAUSES}|{_OUTCOMES}"), ~key.is_in(LENGTHS)
    )
    keys = []
    for (name,), group in pairs.group_by("key"):
        rows = group.unique(["side", "row", "value"])
        counts = rows["value"].value_counts()["count"]
        is_constant = len(counts) == 1 and len(rows) == sum(map(len, samples))
        is_label = quantities(name, rows["value"]) is None and not is_constant
        if is_label and (counts >= FEWEST_IN_SEGMENT).any():
            sides = [rows.filter(side=number).select("row", "value") for number in (0, 1)]
            keys.append(Key(name, frozenset(group["origin"].unique()), sides))
    return samples, sorted(keys, key=_familiarity)[:_MOST_KEYS]


def _familiarity(key: Key) -> tuple[int, bool, bool, str]:
    known = _BEST_KNOWN.index(key.name) if key.name in _BEST_KNOWN else len(_BEST_KNOWN)
    return known, "own" not in key.origins, "resource" not in key.origins, key.name

"""An action's requests, split by each value of a key in its `per`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from tailgate_analysis.selection.loading import load_more
from tailgate_analysis.selection.sample import Sample
from tailgate_analysis.selection.traffic import Traffic
from tailgate_sql.read import Column, Condition, Filter, any_of, dimension, known, one_of, unless

MOST_VALUES = 1000  # of a key; rarer ones are judged together
_OTHERS, _NONE = "(others)", "(none)"


@dataclass(frozen=True)
class Value:
    label: str  # such as `region=eu`
    filter: Filter
    sample: Sample


def values_of(traffic: Traffic, action: str, key: str) -> list[Value]:
    """The busiest first. Empty if no request has the key."""
    column, whole = dimension(key), traffic.filter(action)
    counts = traffic.reader.commonest(whole, column, MOST_VALUES)
    if not any(value is not None for value in counts):
        return []
    # Where the action is sampled, its rarer values are sampled apart, or they would be lost.
    most = traffic.selection.at_most if traffic.sampled(action).is_sample else None
    rare = [value for value, count in counts.items() if most and count < most / 10]
    samples = dict(_split(traffic, traffic.sample(action), column, counts))
    if rare:
        chosen = whole.where(_among(column, rare)).sampled(sum(map(counts.__getitem__, rare)), most)
        samples |= _split(traffic, traffic.load(action, chosen), column, counts)
    conditions = {_label(value): _among(column, [value]) for value in counts}
    conditions[_OTHERS] = unless(_among(column, list(counts)))
    return [
        Value(
            f"{key}={label}", chosen := whole.where(condition), _read_with(samples[label], chosen)
        )
        for label, condition in conditions.items()
        if label in samples
    ]


def _split(
    traffic: Traffic, sample: Sample, column: Column, counts: dict[str | None, int]
) -> Iterator[tuple[str, Sample]]:
    found = load_more(traffic.reader, sample, value=column)
    others = []
    for value, rows in found.group_by("value").agg("row").rows():
        if value in counts:
            yield _label(value), sample[pl.Series(rows).to_numpy()]
        else:
            others += rows
    if others:
        yield _OTHERS, sample[pl.Series(sorted(others)).to_numpy()]


def _label(value: str | None) -> str:
    if value is None:
        return _NONE
    return repr(value) if value in ("", _NONE, _OTHERS) else value


def _among(column: Column, values: list[str | None]) -> Condition:
    named = one_of(column, (value for value in values if value is not None))
    return any_of(named, unless(known(column))) if None in values else named


def _read_with(sample: Sample, chosen: Filter) -> Sample:
    return replace(sample, filter=replace(chosen, share=sample.filter.share))

"""An action's requests, split by each value of a key in its `per`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from tailgate_analysis.selection.loading import load_more
from tailgate_analysis.selection.rollups import load_rollups, measure_of, width_for_sections
from tailgate_analysis.selection.sample import Sample
from tailgate_analysis.selection.traffic import Traffic
from tailgate_budgets import Budget
from tailgate_sql.read import (
    Column,
    Condition,
    Filter,
    Measure,
    any_of,
    dimension,
    is_rolled_up,
    known,
    one_of,
    unless,
)

MOST_VALUES = 1000  # of a key; rarer ones are judged together
_INTERVALS = 36
_OTHERS, _NONE = "(others)", "(none)"


@dataclass(frozen=True)
class Value:
    label: str  # such as `region=eu`
    filter: Filter
    sample: Sample | None  # None where rollups serve every line
    rollups: Mapping[Measure, Sample] = field(default_factory=dict)

    def sample_for(self, line: Budget) -> Sample:
        return self.rollups[measure_of(line)] if self.sample is None else self.sample


def samples_for(traffic: Traffic, action: str, lines: Sequence[Budget]) -> dict[Budget, Sample]:
    """What each line is judged on: rollups where they serve, and else the requests."""
    wanted = filter(is_rolled_up, map(measure_of, lines)) if traffic.is_rolled_up(action) else ()
    rollups = traffic.rollups(action, measures) if (measures := list(wanted)) else {}
    return {
        line: rollups[key] if (key := measure_of(line)) in rollups else traffic.requests(action)
        for line in lines
    }


def values_of(traffic: Traffic, action: str, key: str) -> list[Value]:
    """The busiest first. Empty if no request has the key."""
    column, whole = dimension(key), traffic.filter(action)
    counts = traffic.reader.commonest(whole, column, MOST_VALUES)
    if not any(value is not None for value in counts):
        return []
    conditions = {_label(value): _among(column, [value]) for value in counts}
    measures = [measure_of(line) for line in traffic.budgets.of(action, traffic.segment)]
    is_covered = (
        traffic.reader.has_rollups(whole.where(known(column))) and len(counts) < MOST_VALUES
    )
    if traffic.is_rolled_up(action) and is_covered and all(map(is_rolled_up, measures)):
        return [
            _from_rollups(traffic, f"{key}={label}", whole.where(condition), measures)
            for label, condition in conditions.items()
        ]
    # Where the action is sampled, its rarer values are sampled apart, or they would be lost.
    most = traffic.selection.at_most if traffic.sampled(action).is_sample else None
    rare = [value for value, count in counts.items() if most and count < most / 10]
    samples = dict(_split(traffic, traffic.requests(action), column, counts))
    if rare:
        chosen = whole.where(_among(column, rare)).sampled(sum(map(counts.__getitem__, rare)), most)
        samples |= _split(traffic, traffic.load(action, chosen), column, counts)
    conditions[_OTHERS] = unless(_among(column, list(counts)))
    return [
        Value(
            f"{key}={label}", chosen := whole.where(condition), _read_with(samples[label], chosen)
        )
        for label, condition in conditions.items()
        if label in samples
    ]


def _from_rollups(
    traffic: Traffic, label: str, chosen: Filter, measures: Sequence[Measure]
) -> Value:
    _, _, first, last, _ = traffic.reader.counts(chosen, ()).row(0)
    width = width_for_sections(traffic.reader, chosen, last - first, _INTERVALS)
    return Value(label, chosen, None, load_rollups(traffic.reader, chosen, measures, width))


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

"""Makes a named baseline as like its candidate as the traffic allows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_analysis.change.matching.hours import (
    FEWEST_ALONGSIDE,
    at_hours_of,
    at_same_hours,
    between,
    length_us,
)
from tailgate_analysis.change.matching.mix import (
    at_same_mix,
    has_shifted,
    may_excuse,
    shares,
    strata_of,
)
from tailgate_analysis.selection import MOST_EXACT, Sample, Traffic, load_more
from tailgate_analysis.stats import DAY_US, Signal, without_daily_cycle
from tailgate_analysis.text import moment_at
from tailgate_sql.read import Filter, dimension, matches

_COVERED = 0.9  # of the candidate's requests
_FEWEST_AT_SAME_HOURS = 200
_SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Alike:
    sides: tuple[Traffic, Traffic]
    samples: list[Sample]
    notes: list[str]  # what was done to them
    is_weighted: bool = False


def like_with_like(baseline: Traffic, candidate: Traffic, action: str) -> Alike:
    old, new = baseline.sample(action, MOST_EXACT), candidate.sample(action, MOST_EXACT)
    notes: list[str] = []
    if not len(old) or not len(new):
        return Alike((baseline, candidate), [old, new], notes)
    if baseline.source.client is candidate.source.client and not candidate.scope.load_run:
        chosen = baseline.filter(action)
        if narrowed := _alongside(chosen, old, new) or _same_hours(chosen, old, new):
            scope = baseline.scope.changed_to(narrowed[0], baseline.reader)
            baseline = Traffic(baseline.source, baseline.selection, scope)
            old = baseline.sample(action, MOST_EXACT)
            notes.append(narrowed[1])
    if weighted := _declared_mix((baseline, candidate), action, [old, new]):
        old, new = weighted[0]
        notes.append(weighted[1])
    return Alike((baseline, candidate), [old, new], notes, bool(weighted))


def _alongside(chosen: Filter, old: Sample, new: Sample) -> tuple[Filter, str] | None:
    first, end = new.started_us[0], new.started_us[-1] + 1
    beside = between(old, first, end)
    if not max(FEWEST_ALONGSIDE, len(new) / 10) <= len(beside) < _COVERED * len(old):
        return None
    if len(between(new, beside.started_us[0], beside.started_us[-1])) < _COVERED * len(new):
        return None
    note = "The two ran side by side, so the baseline is its requests from the same time."
    return chosen.between(moment_at(first), moment_at(end)), note


def _same_hours(chosen: Filter, old: Sample, new: Sample) -> tuple[Filter, str] | None:
    if not length_us(new) < DAY_US < length_us(old):
        return None
    if not _FEWEST_AT_SAME_HOURS <= len(at_hours_of(new, old)) < _COVERED * len(old):
        return None
    at = old.started_us
    if not without_daily_cycle(Signal(old.duration, None), at, old.duration, at):
        return None
    windows = (
        chosen.between(moment_at(side.started_us[0]), moment_at(side.started_us[-1] + 1))
        for side in (old, new)
    )
    note = "Latency follows the time of day, so the baseline is its requests from the same hours."
    return at_same_hours(*windows)[0], note


def _declared_mix(
    sides: tuple[Traffic, Traffic], action: str, samples: list[Sample]
) -> tuple[list[Sample], str] | None:
    """The baseline weighted to the candidate's shares of the segments that its budget names."""
    options, reader = sides[1].options(action), sides[1].reader
    columns = {key: dimension(key) for key in options.per if may_excuse(key)}
    for name, segment in options.segments.items():
        if segment.where and may_excuse(segment.where):
            origin = sides[1].of_segment(name).origin(action)
            columns[name] = matches(reader.checked(segment.where, f"`where` of {origin}"))
    if not columns or sides[1].scope.load_run:
        return None
    named = {f"key_{n}": column for n, column in enumerate(columns.values())}
    label = pl.struct(*named).struct.json_encode()
    strata, _ = strata_of(
        [
            load_more(side.reader, sample, **named).select(label).to_series()
            for side, sample in zip(sides, samples, strict=True)
        ]
    )
    if not has_shifted(strata, _SIGNIFICANCE):
        return None
    if not (alike := at_same_mix(samples, strata, shares(samples, strata)[1])):
        return None
    note = (
        f"The mix of {', '.join(columns)} changed, so the baseline is weighted to the candidate's."
    )
    if left_out := len(samples[1]) - len(alike[1]):
        note += f" {left_out:,} of the candidate's requests have no like in it, and are left out."
    # Weighting the candidate to its own mix changes nothing but the rounding.
    kept = np.isin(samples[1].row, alike[1].row)
    return [alike[0], samples[1][kept]], note

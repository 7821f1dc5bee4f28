"""Reads a sample from the store."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from tailgate_analysis.selection.sample import TURNS, Sample, StepEntries
from tailgate_analysis.stats import Floats, Ints
from tailgate_sql.read import Filter, Measure, Reader, in_part, release_index

ALL_STEP_VALUES = ("critical", "overlap", "calls", "before_token")

_COLUMNS = (
    "started_us",
    "duration",
    "ttft",
    "time_per_token",
    "output_tokens",
    "outcome",
    "weight",
)
_RENAMED = {
    "span_id": "span",
    "key": "random",
    "input_tokens": "uncached_tokens",
    "first_byte": "ttft_is_first_byte",
    "cold": "cold_start",
    "estimated": "prefill_is_estimate",
}
_MOST_IN_RESULT = 1_000_000
_IDENTITY = ["span", "started_us"]


def load_sample(
    reader: Reader,
    chosen: Filter,
    step_values: tuple[str, ...] = (),
    releases: tuple[str, ...] = (),
    measures: Sequence[Measure] = (),
    count: int = 0,
) -> Sample:
    """Every step's values cost far more to load than a few named `measures`.

    `count`, of those that `chosen` samples from, lets very many come in several results.
    """
    renamed = _RENAMED | {"release": release_index(releases)}
    if step_values and TURNS not in measures:
        measures = [*measures, TURNS]
    further = _further_columns(reader, measures)
    read = dict.fromkeys(("ids", "critical", *step_values)) if step_values else ()
    lists = [f"step_{value}" for value in read]
    computed: dict[str, Any] = renamed | further
    parts = _in_parts(chosen, count * chosen.share)
    frame = pl.concat(reader.requests(part, *_COLUMNS, *lists, **computed) for part in parts)
    frame = frame.cast({"input_tokens": pl.Float32, "output_tokens": pl.Float32})
    frame = frame.with_columns(pl.col("weight") / chosen.share)
    # The span id breaks ties, so that the order of arrival does not show in any result.
    tie_break = (frame["span_id"].to_numpy() % np.uint64(1021)).astype(np.int64)
    order = np.argsort(frame["started_us"].to_numpy() * 1021 + tie_break, kind="stable")
    arrays: dict[str, Any] = {
        name: frame[name].to_numpy().take(order) for name in (*_COLUMNS, *renamed)
    }
    sample = Sample(
        **arrays,
        row=order,
        entries=_entries(reader, frame, step_values),
        releases=releases,
        filter=chosen,
    )
    return _with(sample, measures, frame.select(*further)[order]) if further else sample


def _in_parts(chosen: Filter, count: float) -> list[Filter]:
    parts = 1 if chosen.batches or chosen.runs else math.ceil(count / _MOST_IN_RESULT)
    return [chosen.where(in_part(n, parts)) for n in range(parts)] if parts > 1 else [chosen]


def with_measures(reader: Reader, sample: Sample, measures: Sequence[Measure]) -> Sample:
    if not measures:
        return sample
    return _with(sample, measures, load_more(reader, sample, **_further_columns(reader, measures)))


def _further_columns(reader: Reader, measures: Sequence[Measure]) -> dict[str, Any]:
    return {f"measure_{n}": column for n, column in enumerate(reader.measures(measures))}


def _with(sample: Sample, measures: Sequence[Measure], frame: pl.DataFrame) -> Sample:
    found = {key: frame[f"measure_{n}"] for n, key in enumerate(measures)}
    lists = {key: found.pop(key) for key in measures if key[1] == "per_call"}
    return replace(
        sample,
        measures={key: column.to_numpy() for key, column in found.items()},
        call_times={str(step): column for (step, _), column in lists.items()},
    )


def load_more(reader: Reader, sample: Sample, *columns: str, **computed: Any) -> pl.DataFrame:
    """Further columns, with a `row` for each of the sample's."""
    parts = _in_parts(sample.filter, len(sample))
    found = pl.concat(reader.requests(part, "random", *columns, **computed) for part in parts)
    found = found.unique("random")
    rows = pl.DataFrame({"random": sample.key}).with_row_index("row")
    return rows.join(found, "random", "left", maintain_order="left").drop("random")


def load_span_attributes(reader: Reader, sample: Sample) -> pl.DataFrame:
    pairs = reader.attributes(sample.filter).join(_rows(sample), _IDENTITY)
    return pairs.select("row", "key", "value", "origin")


def _rows(sample: Sample) -> pl.DataFrame:
    return pl.DataFrame([sample.span_id, sample.started_us], _IDENTITY).with_row_index("row")


def _entries(reader: Reader, frame: pl.DataFrame, step_values: tuple[str, ...]) -> StepEntries:
    if not step_values or frame.is_empty():
        return StepEntries.none(len(frame), step_values)

    def flat(value: str) -> npt.NDArray[Any]:
        return step_values_of(frame, value).to_numpy()

    step, lengths = flat("ids"), frame["step_ids"].list.len().cast(pl.Int64).to_numpy()
    request = np.repeat(np.arange(len(frame), dtype=np.int32), lengths)
    present = np.zeros(step.max() + 1, np.bool_)
    present[step] = True
    names, place = reader.step_names(), _usual_places(step, lengths, len(present))
    ordered = sorted(np.flatnonzero(present).tolist(), key=lambda id_: (place[id_], names[id_]))
    values = {value: flat(value) for value in step_values}
    return StepEntries({names[id_]: id_ for id_ in ordered}, step, request, values, len(frame))


def step_values_of(requests: pl.DataFrame, value: str) -> pl.Series:
    """One for each step of each request."""
    values = requests[f"step_{value}"].explode(empty_as_null=False)
    if value == "before_token":
        return values.fill_null(step_values_of(requests, "critical"))
    return values.fill_null(0)


def _usual_places(step: npt.NDArray[np.int32], lengths: Ints, steps: int) -> Floats:
    """How far through a request each step tends to begin, judged on some thousands of them."""
    lengths = lengths[:5000]
    step = step[: lengths.sum()]
    position = np.arange(len(step)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    seen = np.bincount(step, minlength=steps)
    total = np.bincount(step, position / np.repeat(lengths, lengths), minlength=steps)
    return np.where(seen > 0, total / np.maximum(seen, 1), 1.0)

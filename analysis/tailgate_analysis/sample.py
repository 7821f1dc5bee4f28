"""One action's requests as arrays, in the order in which they began."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from tailgate_analysis.source import Source
from tailgate_sql.sandbox import Query
from tailgate_sql.text import literals

Floats = npt.NDArray[np.float64]
Ints = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]

_COLUMNS = {
    "started_us": "epoch_us(started_at)",
    "span_id": "_span_id",
    "duration": "duration_ms",
    "ttft": "coalesce(ttft_ms, 'nan')",
    "time_per_token": "coalesce(time_per_token_ms, 'nan')",
    "input_tokens": "coalesce((input_tokens - coalesce(cached_tokens, 0))::FLOAT, 'nan')",
    "output_tokens": "coalesce(output_tokens::FLOAT, 'nan')",
    "outcome": "(CASE status WHEN 'ok' THEN 0 WHEN 'error' THEN 1 ELSE 2 END)::TINYINT",
    "cold": "cold_start",
    "estimated": "coalesce(phase_source = 'client', false)",
    "weight": "weight",
}
_STEP_LISTS = {
    "critical": "_step_critical_ns",
    "overlap": "_step_overlap_ns",
    "calls": "_step_calls",
    "before_token": "_step_before_token_ns",
}
_FEW = 0.05
WALL = ("critical", "overlap")
EVERYTHING = tuple(_STEP_LISTS)


@dataclass(frozen=True)
class StepEntries:
    """An entry for each step of each request, in the store's order. Times are nanoseconds."""

    names: dict[str, int]
    step: npt.NDArray[np.int32]
    request: npt.NDArray[np.int32]  # a row of the whole sample as it was loaded
    values: dict[str, npt.NDArray[Any]]
    requests: int

    def column(self, step: str, value: str) -> Floats:
        """A value for every request as loaded, in ms or calls; NaN where the step did not run."""
        entries = self._entries.get(step)
        if entries is None:
            entries = self._entries[step] = np.flatnonzero(self.step == self.names.get(step, -1))
        parts = WALL if value == "wall" else (value,)
        total = sum(self.values[part].take(entries) for part in parts)
        column = np.full(self.requests, np.nan)
        column[self.request.take(entries)] = total / (1 if value == "calls" else 1e6)
        return column

    def of(self, requests: Ints) -> "StepEntries":
        """The entries of some requests, given in rising order, which are numbered afresh."""
        wanted = requests.astype(self.request.dtype)
        first = np.searchsorted(self.request, wanted)
        lengths = np.searchsorted(self.request, wanted, "right") - first
        request = np.repeat(np.arange(len(requests), dtype=np.int32), lengths)
        kept = np.arange(len(request)) + np.repeat(first - lengths.cumsum() + lengths, lengths)
        values = {name: values.take(kept) for name, values in self.values.items()}
        return StepEntries(self.names, self.step.take(kept), request, values, len(requests))

    @cached_property
    def _entries(self) -> dict[str, Ints]:
        return {}


@dataclass(frozen=True)
class Sample:
    """Times are milliseconds, and NaN is "none"."""

    started_us: Ints
    span_id: npt.NDArray[np.uint64]
    duration: Floats
    ttft: Floats
    time_per_token: Floats
    input_tokens: Floats  # those that no cache served
    output_tokens: Floats
    outcome: npt.NDArray[np.int8]
    cold: Flags
    estimated: Flags  # only the client timed its prefill
    weight: Floats
    release: npt.NDArray[np.int32]  # an index into `releases`, or -1
    row: Ints  # its place in `entries`
    entries: StepEntries
    releases: tuple[str, ...]  # in the order in which they appeared

    def __len__(self) -> int:
        return len(self.duration)

    def __getitem__(self, rows: Flags | Ints | slice) -> "Sample":
        arrays = ("row", "release", *_COLUMNS)
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def alone(self, rows: Ints) -> "Sample":
        """These rows with only their own steps, which makes many questions about them cheap."""
        part = self[rows]
        distinct, row = np.unique(part.row, return_inverse=True)
        return replace(part, row=row, weight=np.ones(len(row)), entries=self.entries.of(distinct))

    @property
    def succeeded(self) -> Flags:
        return np.equal(self.outcome, 0)

    @property
    def failed(self) -> Flags:
        return np.equal(self.outcome, 1)

    @property
    def cancelled(self) -> Flags:
        return np.equal(self.outcome, 2)

    @property
    def prefill_is_estimate(self) -> bool:
        """A few cancelled streams, which no engine reports on, do not make it one."""
        return bool(self.estimated.sum() > _FEW * np.count_nonzero(~np.isnan(self.ttft)))

    @cached_property
    def weights(self) -> Floats | None:
        """None when every request counts alike, which allows quicker arithmetic."""
        return self.weight if len(self) and self.weight.min() != self.weight.max() else None

    @property
    def steps(self) -> list[str]:
        """The steps of the sample as loaded, in the order in which they usually begin."""
        return list(self.entries.names)

    def metric(self, name: str) -> Floats:
        values: Floats = getattr(self, name)
        return values

    def step(self, step: str, value: str = "critical") -> Floats:
        """`value` is critical, wall, before_token or calls. NaN where the step did not run."""
        return self.entries.column(step, value).take(self.row)

    def step_means(self, value: str = "critical") -> dict[str, float]:
        """Each step's mean time over all the requests, those without it included."""
        few = len(self) < self.entries.requests / 4
        entries, row = self.entries, self.row
        if few:
            distinct, row = np.unique(row, return_inverse=True)
            entries = entries.of(distinct)
        weight = np.bincount(row, self.weight / self.weight.sum() / 1e6, entries.requests)
        size = max(entries.names.values(), default=0) + 1
        means = np.bincount(
            entries.step, entries.values[value] * weight.take(entries.request), size
        )
        return {step: float(means[id_]) for step, id_ in entries.names.items()}


def load_sample(
    source: Source, condition: str, step_values: tuple[str, ...], releases: tuple[str, ...]
) -> Sample:
    place = f"list_position([{literals(releases)}]::VARCHAR[], release)"
    columns = _COLUMNS | {
        "release": f"CASE WHEN release IS NULL THEN -1 ELSE coalesce({place}, 0) - 1 END"
    }
    lists = {name: _STEP_LISTS[name] for name in step_values}
    if lists:
        lists["step_ids"] = "_step_ids"
    selected = ", ".join(f"{sql} AS {name}" for name, sql in (columns | lists).items())
    # Inside the subquery, the names chosen here cannot shadow those in the condition.
    table = source.client.run(
        Query(f"SELECT {selected} FROM (FROM _request_rows WHERE {condition})")
    )
    arrays = {name: _array(table[name]) for name in columns}
    # The span id breaks ties, so that the order of arrival does not show in any result.
    tie_break = (arrays["span_id"] % np.uint64(1021)).astype(np.int64)
    order = np.argsort(arrays["started_us"] * 1021 + tie_break, kind="stable")
    ordered = {name: values.take(order) for name, values in arrays.items()}
    entries = _entries(source, table, step_values)
    return Sample(**ordered, row=order, entries=entries, releases=releases)


def _entries(source: Source, table: pa.Table, step_values: tuple[str, ...]) -> StepEntries:
    if not step_values or not table.num_rows:
        nothing = np.zeros(0, np.int32)
        return StepEntries({}, nothing, nothing, dict.fromkeys(step_values, nothing), len(table))

    def flat(name: str) -> npt.NDArray[Any]:
        return _array(pa.chunked_array([chunk.flatten() for chunk in table[name].chunks]))

    step = flat("step_ids")
    lengths = np.concatenate([np.diff(_array(c.offsets)) for c in table["step_ids"].chunks])
    request = np.repeat(np.arange(len(table), dtype=np.int32), lengths)
    present = np.zeros(step.max() + 1, np.bool_)
    present[step] = True
    names = dict(source.frame("SELECT step_id, step FROM _steps").rows())
    place = _usual_places(step, lengths, len(present))
    ordered = sorted(np.flatnonzero(present), key=lambda id_: (place[id_], names[id_]))
    values = {name: flat(name) for name in step_values}
    return StepEntries({names[id_]: int(id_) for id_ in ordered}, step, request, values, len(table))


def _usual_places(step: npt.NDArray[np.int32], lengths: Ints, steps: int) -> Floats:
    """How far through a request each step tends to begin, judged on some thousands of them."""
    lengths = lengths[:5000]
    step = step[: lengths.sum()]
    position = np.arange(len(step)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    seen = np.bincount(step, minlength=steps)
    total = np.bincount(step, position / np.repeat(lengths, lengths), minlength=steps)
    return np.where(seen > 0, total / np.maximum(seen, 1), 1.0)


def _array(values: pa.Array | pa.ChunkedArray) -> npt.NDArray[Any]:
    return pl.Series(values).to_numpy()  # Arrow's own conversion would import pandas

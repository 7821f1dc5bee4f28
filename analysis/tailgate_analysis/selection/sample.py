"""One action's requests as arrays, in the order in which they began."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from tailgate_analysis.stats import Bins, Distribution, Flags, Floats, Ints
from tailgate_sql.read import Filter, Measure

TURNS: Measure = (None, "model_calls")  # loaded whenever the steps are

_FEW = 0.05
WALL = ("critical", "overlap")
# For each metric, the value of a step that sums to it.
STEP_VALUE = {"duration": "critical", "ttft": "before_token"}


@dataclass(frozen=True)
class StepEntries:
    """An entry for each step of each request, in the store's order. Times are nanoseconds."""

    names: dict[str, int]
    step: npt.NDArray[np.int32]
    request: npt.NDArray[np.int32]  # a row of the whole sample as it was loaded
    values: dict[str, npt.NDArray[Any]]
    requests: int

    @classmethod
    def none(cls, requests: int, values: tuple[str, ...] = ()) -> "StepEntries":
        nothing = np.zeros(0, np.int32)
        return cls({}, nothing, nothing, dict.fromkeys(values, nothing), requests)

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
    key: npt.NDArray[np.uint64]  # a hash of its ids, as some senders reuse span ids
    duration: Floats
    ttft: Floats
    time_per_token: Floats
    input_tokens: Floats  # those that no cache served
    output_tokens: Floats
    outcome: npt.NDArray[np.int8]
    first_byte: Flags  # its `ttft` may be too early
    cold: Flags
    estimated: Flags  # only the client timed its prefill
    weight: Floats  # how many requests it stands for, in a random part too
    release: npt.NDArray[np.int32]  # an index into `releases`, or -1
    row: Ints  # its place in `entries`
    entries: StepEntries
    releases: tuple[str, ...]  # in the order in which they appeared
    measures: dict[Measure, Floats] = field(default_factory=dict)  # what else its budgets judge
    call_times: dict[str, pl.Series] = field(default_factory=dict)  # lists, for some steps
    filter: Filter = field(default_factory=Filter)  # what it was read with
    bins: Bins | None = None  # from rollups: a row is a bucket, and weighs as all its requests do

    def __len__(self) -> int:
        return len(self.duration)

    def __getitem__(self, rows: Flags | Ints | slice) -> "Sample":
        arrays = {name: v[rows] for name, v in vars(self).items() if name in _ARRAYS}
        measures = {key: values[rows] for key, values in self.measures.items()}
        call_times = {
            step: lists[np.arange(len(self))[rows]] for step, lists in self.call_times.items()
        }
        bins = self.bins and self.bins[rows]
        return replace(self, **arrays, measures=measures, call_times=call_times, bins=bins)

    def count(self, among: Flags | slice = slice(None)) -> int:
        """Of requests, rather than rows."""
        each = self.bins.counts if self.bins else np.broadcast_to(1, len(self))
        return int(each[among].sum())

    def distribution(self, values: Floats) -> Distribution:
        return Distribution(values, self.weights, self.bins)

    def by_call(self, step: str) -> tuple["Sample", Floats]:
        """A row for each time that a request entered the step, and how long that took."""
        if self.bins:
            return self, self.measures[step, "per_call"]
        lists = self.call_times[step]
        rows = np.repeat(np.arange(len(self)), lists.list.len().to_numpy())
        return replace(self, call_times={})[rows], lists.explode(empty_as_null=False).to_numpy()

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
    def unfinished(self) -> Flags:
        return np.equal(self.outcome, 3)

    @property
    def rejected(self) -> Flags:
        return np.equal(self.outcome, 4)

    @property
    def prefill_is_estimate(self) -> bool:
        """A few cancelled streams, which no engine reports on, do not make it one."""
        return self.count(self.estimated) > _FEW * self.count(~np.isnan(self.ttft))

    @cached_property
    def weights(self) -> Floats | None:
        """None when every request counts alike, which allows quicker arithmetic."""
        differ = len(self) and self.weight.min() != self.weight.max()
        return self.weight if differ or self.bins else None

    @property
    def steps(self) -> list[str]:
        """The steps of the sample as loaded, in the order in which they usually begin."""
        return list(self.entries.names)

    def metric(self, name: str) -> Floats:
        values: Floats = getattr(self, name)
        return values

    def step(self, step: str, value: str = "critical") -> Floats:
        """`value` is critical, wall, before_token or calls. NaN where the step did not run."""
        if (key := (step, "duration" if value == "wall" else value)) in self.measures:
            return self.measures[key]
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


_ARRAYS = frozenset(Sample.__annotations__) - {
    "entries",
    "releases",
    "measures",
    "call_times",
    "filter",
    "bins",
}

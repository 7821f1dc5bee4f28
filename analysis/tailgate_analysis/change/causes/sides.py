"""One side of a comparison, and what is read of it to explain the change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tailgate_analysis.selection import ALL_STEP_VALUES, Sample, load_sample
from tailgate_analysis.stats import Flags, Floats
from tailgate_sql.read import Filter, Reader

_REQUESTS = 3000


@dataclass(frozen=True)
class Requests:
    reader: Reader
    filter: Filter
    count: int

    @cached_property
    def part(self) -> Filter:
        """Few enough that their spans can be read."""
        return self.reader.few(self.filter, self.count, _REQUESTS)

    @cached_property
    def sample(self) -> Sample:
        return load_sample(self.reader, self.part, ALL_STEP_VALUES)

    def times(self, step: str, value: str = "critical") -> Floats:
        return np.nan_to_num(self.sample.step(step, value))

    def among(self, rows: pl.DataFrame) -> Flags:
        """Which of the sample are a `request` of these rows."""
        return np.isin(self.sample.key, rows["request"].to_numpy())

"""What attribution hands to the store."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa


@dataclass(frozen=True)
class Facts:
    """Whole traces with everything derived from them. `tables.sql` describes the columns."""

    spans: pl.DataFrame
    phases: pl.DataFrame
    requests: pl.DataFrame
    steps: pl.DataFrame  # ordered by `request`, a row number of `requests`
    resources: pl.DataFrame
    declared_budgets: pl.DataFrame

    def without(self, traces: pl.DataFrame) -> "Facts":
        def kept(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.join(traces, traces.columns, "anti", maintain_order="left")

        requests = kept(self.requests.with_row_index("was"))
        place = np.full(len(self.requests), -1)
        place[requests["was"]] = np.arange(len(requests))
        steps = self.steps.with_columns(request=place[self.steps["request"]])
        return replace(
            self,
            spans=kept(self.spans),
            phases=kept(self.phases),
            requests=requests.drop("was"),
            steps=steps.filter(pl.col("request") >= 0),
        )


def lists(values: pl.Series, lengths: np.ndarray, null: np.ndarray | None = None) -> pl.Series:
    """Cut `values` into consecutive lists, without copying them."""
    # Through Polars, as Arrow imports pandas before it converts anything itself.
    offsets = pl.Series(np.concatenate([[0], np.cumsum(lengths)])).to_arrow()
    mask = None if null is None else pl.Series(null).to_arrow()
    array = pa.LargeListArray.from_arrays(offsets, values.rechunk().to_arrow(), mask=mask)
    return cast(pl.Series, pl.from_arrow(array))

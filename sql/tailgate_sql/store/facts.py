"""What attribution hands to the store."""

from collections.abc import Callable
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

    def as_rows(
        self, identify: Callable[[pl.Series], pl.Series]
    ) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """Spans, phases and requests. `identify` makes the column that says which step is which."""
        steps = self.steps.with_columns(overlap_ns=pl.col("wall_ns") - pl.col("critical_ns"))
        steps = steps.with_columns(
            or_null("overlap_ns", 0),
            or_null("before_token_ns", pl.col("critical_ns")),
            pl.col("calls").cast(pl.Int32),
        )
        kept = ["critical_ns", "overlap_ns", "calls", "before_token_ns"]
        kept += ["call_ns"] if steps["call_ns"].count() else []
        columns = [identify(steps["step"]), *(steps[name].alias(f"step_{name}") for name in kept)]
        lengths = np.bincount(steps["request"].to_numpy(), minlength=len(self.requests))
        requests = self.requests.with_columns(
            _STARTED_AT, **{each.name: lists(each, lengths) for each in columns}
        )
        return _as_stored(self.spans), _as_stored(self.phases), requests.drop("start_ns")


_STARTED_AT = (pl.col("start_ns") // 1000).cast(pl.Datetime("us", "UTC")).alias("started_at")


def or_null(column: str, usual: pl.Expr | int) -> pl.Expr:
    return pl.when(pl.col(column).ne_missing(usual)).then(column)


def _as_stored(intervals: pl.DataFrame) -> pl.DataFrame:
    duration = pl.col("end_ns") - pl.col("start_ns")
    return intervals.with_columns(
        _STARTED_AT,
        start_extra_ns=(pl.col("start_ns") % 1000).cast(pl.UInt16),
        duration_ns=duration,
        uncharged_ns=duration - pl.col("critical_ns"),
    ).drop("start_ns", "end_ns", "critical_ns")


def lists(values: pl.Series, lengths: np.ndarray, null: np.ndarray | None = None) -> pl.Series:
    """Cut `values` into consecutive lists, without copying them."""
    # Through Polars, as Arrow imports pandas before it converts anything itself.
    offsets = pl.Series(np.concatenate([[0], np.cumsum(lengths)])).to_arrow()
    mask = None if null is None else pl.Series(null).to_arrow()
    array = pa.LargeListArray.from_arrays(offsets, values.rechunk().to_arrow(), mask=mask)
    return cast(pl.Series, pl.from_arrow(array))

"""Results as Polars frames."""

from typing import TYPE_CHECKING, cast

import pyarrow as pa

if TYPE_CHECKING:
    import polars as pl


def as_frame(table: pa.Table) -> "pl.DataFrame":
    import polars as pl  # slow to import, and a table for the terminal does without

    return cast(pl.DataFrame, pl.from_arrow(as_plain_table(table), rechunk=False))


def as_plain_table(table: pa.Table) -> pa.Table:
    """SQL allows repeated column names and intervals; Polars takes neither as they come."""
    names: list[str] = []
    for name in table.column_names:
        candidates = (f"{name}_{n}" if n else name for n in range(len(names) + 1))
        names.append(next(candidate for candidate in candidates if candidate not in names))
    columns = [_as_duration(c) if pa.types.is_interval(c.type) else c for c in table.columns]
    return pa.Table.from_arrays(columns, names)


def _as_duration(intervals: pa.ChunkedArray) -> pa.Array:
    return pa.array(
        [
            None
            if gap is None
            else (gap.months * 30 + gap.days) * 86_400 * 10**6 + gap.nanoseconds // 1000
            for gap in intervals.to_pylist()
        ],
        pa.duration("us"),
    )

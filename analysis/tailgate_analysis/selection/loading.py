"""Reads a sample from the store."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from tailgate_analysis.selection.quality import quality_sql
from tailgate_analysis.selection.sample import Floats, Ints, Sample, StepEntries
from tailgate_analysis.selection.source import Source
from tailgate_sql.query.sandbox import Query
from tailgate_sql.text import literals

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
EVERYTHING = tuple(_STEP_LISTS)


def load_sample(
    source: Source,
    condition: str,
    step_values: tuple[str, ...],
    releases: tuple[str, ...],
    walls: Sequence[str] = (),
    quality: Sequence[str] = (),
) -> Sample:
    """Every step's values cost far more to load than the wall times of a few named steps."""
    place = f"list_position([{literals(releases)}]::VARCHAR[], release)"
    columns = _COLUMNS | {
        "release": f"CASE WHEN release IS NULL THEN -1 ELSE coalesce({place}, 0) - 1 END"
    }
    lists = {name: _STEP_LISTS[name] for name in step_values}
    wall_columns = {f"wall_{n}": sql for n, sql in enumerate(_walls(source, walls))}
    columns |= {f"quality_{n}": f"coalesce({quality_sql(m)}, 'nan')" for n, m in enumerate(quality)}
    if lists:
        lists["step_ids"] = "_step_ids"
    selected = ", ".join(
        f"{sql} AS {name}" for name, sql in (columns | lists | wall_columns).items()
    )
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
    loaded = {step: _array(table[name]) for step, name in zip(walls, wall_columns, strict=True)}
    measured = {metric: ordered.pop(f"quality_{n}") for n, metric in enumerate(quality)}
    return Sample(
        **ordered, row=order, entries=entries, releases=releases, walls=loaded, quality=measured
    )


def thinning(requests: int, most: int | None) -> str | None:
    """SQL for about `most` of the requests. Their ids choose them, so the part never varies."""
    one_in = math.ceil(requests / most) if most else 1
    return f"hash(_span_id, {one_in}) % {one_in} = 0" if one_in > 1 else None


def _walls(source: Source, steps: Sequence[str]) -> Iterator[str]:
    known = f"SELECT step, step_id FROM _steps WHERE step IN ({literals(steps)})"
    ids = dict(source.frame(known).rows()) if steps else {}
    for step in steps:
        place = f"list_position(_step_ids, {ids.get(step, -1)})"
        yield f"coalesce((_step_critical_ns[{place}] + _step_overlap_ns[{place}]) / 1e6, 'nan')"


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

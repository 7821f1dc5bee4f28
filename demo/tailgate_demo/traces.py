"""Builds all the traces of one action at once, a column of spans at a time."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tailgate import attributes as names
from tailgate_collector.span_table import SCHEMA, Kind, Status
from tailgate_demo.scenario import Floats, ModelUnavailable

Flags = NDArray[np.bool_]
Attributes = Mapping[str, Any]  # a constant, or a value for each request; null is absent

_BETWEEN_STEPS_MS = 0.05


class Traces:
    """Times are milliseconds from each request's start. Every array has a row per request."""

    def __init__(self, rng: np.random.Generator, start_ns: NDArray[np.int64]) -> None:
        self.rng = rng
        self.count = len(start_ns)
        self.start_ns = start_ns
        self.clock: Floats = np.full(self.count, _BETWEEN_STEPS_MS)
        self.failed = np.zeros(self.count, np.bool_)
        self.cancelled = np.zeros(self.count, np.bool_)
        self._ids = {key: self._new_ids() for key in ("trace_hi", "trace_lo", "parent_id")}
        self._sender = np.zeros(self.count, np.uint64)
        self._spans: list[pl.DataFrame] = []

    @property
    def running(self) -> Flags:
        return ~(self.failed | self.cancelled)

    def chance(self, rate: float) -> Flags:
        return self.rng.random(self.count) < rate

    def step(
        self, name: str, ms: Floats, where: Flags | None = None, tags: Attributes | None = None
    ) -> None:
        rows = self.running if where is None else self.running & where
        self.child(name, ms, rows, {names.STEP: name, **(tags or {})})

    def child(
        self, name: str, ms: Floats, rows: Flags, tags: Attributes, kind: Kind = Kind.INTERNAL
    ) -> dict[str, NDArray[np.uint64]]:
        """Add a span at the clock to the requests in `rows`, and move their clock past it."""
        ids = {**self._ids, "span_id": self._new_ids()}
        self._add(name, kind, ids, self.clock, self.clock + ms, rows, tags)
        self.clock = self.clock + (ms + _BETWEEN_STEPS_MS) * rows
        return ids

    def send(self, name: str, ms: Floats, wait_ms: Floats) -> "Traces":
        """Add a producer's span. Returns the jobs, which start `wait_ms` after it has ended."""
        ids = self.child(name, ms, self.running, {names.STEP: name}, Kind.PRODUCER)
        jobs = Traces(self.rng, self._instants(self.clock + wait_ms))
        jobs._ids |= {key: ids[key] for key in ("trace_hi", "trace_lo")}
        jobs._sender = ids["span_id"]
        return jobs

    def finish(
        self, action: str, tags: Attributes, now_ns: int, kind: Kind = Kind.INTERNAL
    ) -> pl.DataFrame:
        """The spans of the requests that had ended by `now_ns`, with each request's `row`."""
        roots = {"span_id": self._ids["parent_id"], "parent_id": self._sender}
        ended = self._instants(self.clock) <= now_ns
        start, tags = np.zeros(self.count), {names.ACTION: action, **tags}
        self._add(action, kind, self._ids | roots, start, self.clock, ended, tags)
        spans = pl.concat(self._spans)
        return spans.filter(pl.Series(ended).gather(spans["row"]))

    def _add(
        self,
        name: str,
        kind: Kind,
        ids: Mapping[str, NDArray[np.uint64]],
        start: Floats,
        end: Floats,
        rows: Flags,
        tags: Attributes,
    ) -> None:
        error = only(self.failed, ModelUnavailable.__name__)
        tags = {**tags, names.ERROR_TYPE: error, names.CANCELLED: only(self.cancelled, True)}
        members = [_json_member(key, value, rows) for key, value in tags.items()]
        columns = {
            **ids,
            "row": np.arange(self.count),
            "start_ns": self._instants(start),
            "end_ns": self._instants(end),
            "status": np.where(self.failed, Status.ERROR, Status.UNSET),
        }
        frame = pl.DataFrame({key: column[rows] for key, column in columns.items()})
        joined = pl.concat_str(members, separator=",", ignore_nulls=True)
        self._spans.append(
            frame.with_columns(
                name=pl.lit(name),
                kind=pl.lit(kind.value),
                status_message=error.filter(rows),
                attributes="{" + joined + "}",
            )
        )

    def _instants(self, offsets_ms: Floats) -> NDArray[np.int64]:
        return self.start_ns + (offsets_ms * 1e6).astype(np.int64)

    def _new_ids(self) -> NDArray[np.uint64]:
        return self.rng.integers(1, 2**64, self.count, np.uint64)


def as_span_table(spans: pl.DataFrame) -> pl.DataFrame:
    spans = spans.with_columns(follows=False, scope=pl.lit("tailgate"))
    return spans.select(
        (pl.col(name) if name in spans.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in SCHEMA.items()
    ).rechunk()


def only(where: Flags, value: Any) -> pl.Series:
    """An attribute that some requests have and the others lack."""
    return pl.select(pl.when(pl.Series(where)).then(pl.lit(value))).to_series()


def _json_member(key: str, value: Any, rows: Flags) -> pl.Expr:
    """`"key":value` for each row, null where it is absent. No text here needs escaping."""
    if not isinstance(value, np.ndarray | pl.Series):
        return pl.lit(f'"{key}":{json.dumps(value)}')
    column = pl.Series(value).filter(rows)
    text = pl.lit((column.round(5) if column.dtype.is_float() else column).cast(pl.String))
    return f'"{key}":"' + text + '"' if column.dtype == pl.String else f'"{key}":' + text

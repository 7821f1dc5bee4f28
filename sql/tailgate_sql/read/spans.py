"""Reads the spans and phases of requests. A frame of `requests` must have the columns `KEYS`."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_sql.read.filters import Condition, Filter, within
from tailgate_sql.read.requests import RequestReader
from tailgate_sql.read.usage import USAGE, USAGE_TEXTS
from tailgate_sql.text import joined_with_and, json_pointer, literals

_MOST_BATCH_RANGES, _MOST_NAMED_BATCHES = 24, 500
_SPANS_PER_EXPORTED_CHUNK = 50_000
_MOST_LARGE_BYTES = 32 * 2**20
_START_NS = "epoch_us(started_at) * 1000 + start_extra_ns"
_CRITICAL_MS = "(duration_ns - uncharged_ns) / 1e6"
_HAS_DEPTH = f"contains(attributes, '\"{names.QUEUE_DEPTH}\"')"
_SPAN_COLUMNS = {
    "trace": "trace_lo",
    "span": "span_id",
    "parent": "coalesce(adopter_id, parent_id)",  # on the critical path
    "request": "request_id",  # the outermost one's span
    "random": "hash(trace_hi, trace_lo, request_id)",  # the same as that request's
    "process": "resource_id",
    "start_ns": f"{_START_NS} + shift_ns",
    "critical_ms": _CRITICAL_MS,
    "lost": f"contains(attributes, '\"{names.RACE_LOSER}\":true')",
    "has_depth": _HAS_DEPTH,
}
_HEX_IDS = """
    _hex(trace_hi) || _hex(trace_lo) AS trace_id, _hex(s.span_id) AS span_id,
    _hex(nullif(parent_id, 0)) AS parent_span_id
"""
_IDS = "trace_hi, trace_lo, span_id, parent_id"
_EXPORTED = f"""
        name, s.service, step, started_at,
        duration_ns / 1e6 AS duration_ms, {_CRITICAL_MS} AS critical_ms,
        {_START_NS} AS start_ns, start_ns + duration_ns AS end_ns,
        kind, status, status_message, attributes, resource, events, dropped_events, links,
        follows, trace_state, scope, release_label, value_id AS _value_id
    FROM _stored_spans AS s JOIN _resources USING (resource_id)
"""


def _attribute(key: str) -> str:
    """Searching the text first spares parsing nearly every span."""
    return f"""CASE WHEN contains(attributes, '"{key}"') AND json_valid(attributes)
        THEN attributes ->> {json_pointer(key)} END"""


# Files often give no kind, so any span may be a call but a server's, a consumer's or a request's.
_PLACE = f"""
    trace_lo, span_id, parent_id, step, name, service, {_CRITICAL_MS} AS critical_ms,
    kind NOT IN (2, 5) AND (kind = 3 OR span_id != request_id) AS may_call,
    CASE WHEN kind IN (3, 4)
        THEN coalesce({_attribute("peer.service")}, {_attribute("server.address")}) END AS peer
"""


class SpanReader(RequestReader):
    def spans(self, requests: pl.DataFrame, *columns: str, usage: bool = False) -> pl.DataFrame:
        """Of their whole traces, by start. `usage` adds the model, operation and token counts."""
        selected = _selected(columns)
        rows = f"FROM _stored_spans WHERE {of_traces(requests)}"
        if usage:
            selected, rows = f"{selected}, {USAGE}", f"FROM (SELECT *, {USAGE_TEXTS} {rows})"
        order = f"{_SPAN_COLUMNS['start_ns']}, trace_lo, span_id"
        return self._frame(f"SELECT {selected} {rows} ORDER BY {order}")

    def first_spans(self, requests: pl.DataFrame, *columns: str, limit: int) -> pl.DataFrame:
        """Those of whole requests in their `random` order, of which the last may be cut short."""
        return self._frame(f"""
            SELECT {_selected([*columns, "random"])} FROM _stored_spans
            WHERE {of_traces(requests)} AND request_id IS NOT NULL ORDER BY random LIMIT {limit:d}
        """)

    def count_spans(self, requests: pl.DataFrame) -> int:
        return int(self._frame(f"SELECT count(*) FROM _spans WHERE {of_traces(requests)}").item())

    def phases(self, requests: pl.DataFrame) -> pl.DataFrame:
        """By start. A phase's `parent` is its model call."""
        return self._frame(f"""
            SELECT trace_hi, trace_lo AS trace, span_id AS parent, step, source,
                {_START_NS} AS start_ns, duration_ns, {_CRITICAL_MS} AS critical_ms
            FROM _phases WHERE {of_traces(requests)}
            ORDER BY start_ns, duration_ns, trace, parent, step
        """)

    def queue_steps(self, requests: pl.DataFrame) -> list[str]:
        """The steps whose spans report a queue's depth."""
        return self._frame(f"""
            SELECT DISTINCT step FROM _stored_spans WHERE {of_traces(requests)} AND {_HAS_DEPTH}
        """)["step"].to_list()

    def in_trace(self, high: int, low: int) -> Filter:
        """The requests of one trace, found without a scan."""
        found = self._frame(f"FROM _batches_of({high}::UBIGINT, {low}::UBIGINT)")["batch"]
        return Filter(batches=(*found,) or (0,)).where(trace_hi=high, trace=low)

    def trace(self, own: Filter) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Its rows of `spans` and `phases`, with private columns for the critical path."""
        start = "epoch_us(started_at) * 1000 + _start_extra_ns AS _start_ns"
        spans = self._frame(f"SELECT *, {start} FROM _span_rows WHERE {own.sql}")
        return (
            self._with_large_values(spans, _MOST_LARGE_BYTES),
            self._frame(f"SELECT *, {start} FROM _phase_rows WHERE {own.sql}"),
        )

    def span_times(self, chosen: Filter) -> pl.DataFrame:
        """Critical `ms` and `calls` for each `request`, span name and step, with the `service` that
        recorded the span and the one that it called, if any."""
        return self._frame(f"""
            WITH own AS MATERIALIZED ({self._spans_of(chosen, _PLACE)}),
            callees AS (
                SELECT child.trace_lo, child.parent_id AS span_id, min(child.service) AS callee
                FROM own AS child JOIN own AS parent
                    ON child.trace_lo = parent.trace_lo AND child.parent_id = parent.span_id
                WHERE child.service != parent.service AND parent.may_call GROUP BY ALL
            )
            SELECT request, step, name, service, coalesce(callee, peer) AS callee,
                coalesce(sum(critical_ms), 0) AS ms, count(*) AS calls
            FROM own LEFT JOIN callees USING (trace_lo, span_id) GROUP BY ALL
        """)

    def cache_lookups(self, chosen: Filter) -> pl.DataFrame:
        """For each `request` and span that says whether a cache hit, whether any `missed`."""
        hit = f"try_cast({_attribute(names.CACHE_HIT)} AS BOOLEAN) AS hit"
        return self._frame(f"""
            SELECT request, step, name, NOT bool_and(hit) AS missed
            FROM ({self._spans_of(chosen, f"step, name, {hit}")}) WHERE hit IS NOT NULL GROUP BY ALL
        """)

    def retried_calls(self, chosen: Filter) -> pl.DataFrame:
        """The `request` and HTTP `status` of each attempt that was made again, or that says it is
        a repeat. A repeat has the same parent and name, and begins after the failure."""
        columns = f"""
            trace_lo, parent_id, name, step, failed, {_START_NS} AS start_ns, duration_ns,
            CASE WHEN failed OR step = 'retry' THEN coalesce(
                {_attribute(names.HTTP_STATUS)}, {_attribute("http.status_code")}
            ) END AS status,
            try_cast({_attribute("http.request.resend_count")} AS INTEGER) AS resent
        """
        return self._frame(f"""
            SELECT request, status FROM ({self._spans_of(chosen, columns)})
            QUALIFY step = 'retry' OR resent > 0 OR failed AND start_ns + duration_ns
                <= max(start_ns) OVER (PARTITION BY trace_lo, parent_id, name) AND duration_ns > 0
        """)

    def sampled_stacks(self, chosen: Filter, most: int) -> pl.DataFrame:
        """The request, `step` and folded `stacks` of the longest spans that were profiled."""
        columns = f"""
            _hex(trace_hi) || _hex(trace_lo) AS trace_id, _hex(request_id) AS request_span_id,
            step, duration_ns,
            {_attribute(names.PROFILE_STACKS)} AS stacks
        """
        return self._frame(f"""
            SELECT trace_id, request_span_id, step, stacks FROM ({self._spans_of(chosen, columns)})
            WHERE stacks IS NOT NULL ORDER BY duration_ns DESC, trace_id LIMIT {most:d}
        """)

    def _spans_of(self, chosen: Filter, columns: str) -> str:
        """The spans of these requests. `request` is the request's `random`."""
        return f"""
            WITH chosen AS MATERIALIZED (
                SELECT _batch, _trace_hi, _trace_lo, _span_id {self._rows(chosen)}
            )
            SELECT {_SPAN_COLUMNS["random"]} AS request, {columns} FROM _stored_spans
            SEMI JOIN chosen ON batch = _batch AND trace_lo = _trace_lo AND trace_hi = _trace_hi
                AND request_id = _span_id
            WHERE {self._near_spans(chosen)}
        """

    def exported_spans(self, chosen: Filter | None) -> Iterator[pl.DataFrame]:
        """The whole traces of these requests, or else every span, some batches at a time."""
        yield self._frame(f"SELECT {_HEX_IDS}, {_EXPORTED} LIMIT 0").drop("_value_id")
        yield from (spans for _, spans in self.exported_batches(chosen, ids=_HEX_IDS))

    def exported_batches(
        self, chosen: Filter | None, last: int = 0, ids: str = _IDS
    ) -> Iterator[tuple[int, pl.DataFrame]]:
        """Those after the batch `last`, each with the batch through which all have then come."""
        # A late span moves its trace to a new batch, so those that appeared meanwhile are read too.
        for _ in range(2):
            for first, last in self._chunks(chosen, after=last):  # noqa: B020
                selected = chosen and (
                    "SEMI JOIN (SELECT _trace_hi AS trace_hi, _trace_lo AS trace_lo "
                    f"{self._rows(chosen.where(within('batch', first, last)))}) "
                    "USING (trace_hi, trace_lo)"
                )
                spans = self._frame(
                    f"SELECT {ids}, {_EXPORTED} {selected or ''} "
                    f"WHERE batch BETWEEN {first} AND {last}"
                )
                for piece in (pieces := self._in_pieces(spans)):
                    yield last if piece is pieces[-1] else first - 1, self._with_large_values(piece)

    def _in_pieces(self, spans: pl.DataFrame) -> list[pl.DataFrame]:
        if not spans["_value_id"].count():
            return [spans]
        piece = self._lengths_of(spans["_value_id"]).cum_sum() // _MOST_LARGE_BYTES
        return spans.with_columns(piece=piece).partition_by("piece", include_key=False)

    def _chunks(self, chosen: Filter | None, after: int) -> list[tuple[int, int]]:
        selected = chosen and f"AND batch IN (SELECT _batch {self._rows(chosen)})"
        return self._frame(f"""
            SELECT min(batch), max(batch) FROM (
                SELECT batch,
                    (sum(count(*)) OVER (ORDER BY batch) - 1) // {_SPANS_PER_EXPORTED_CHUNK} AS part
                FROM _stored_spans WHERE batch > {after} {selected or ""} GROUP BY batch
            ) GROUP BY part ORDER BY part
        """).rows()


def of_traces(requests: pl.DataFrame, prefix: str = "") -> str:
    """Narrows a table to these requests' traces. Ranges of batches let DuckDB skip the rest."""
    batches = requests["batch"].unique().sort().to_numpy()
    widest_gaps = np.argsort(np.diff(batches))[-(_MOST_BATCH_RANGES - 1) :]
    ranges = np.split(batches, np.sort(widest_gaps) + 1)
    traces = ",".join(map(str, requests["trace"].unique()))
    near = " OR ".join(f"{prefix}batch BETWEEN {each[0]} AND {each[-1]}" for each in ranges)
    if len(batches) <= _MOST_NAMED_BATCHES:
        near = f"{prefix}batch IN ({literals(batches.tolist())})"
    return joined_with_and(
        f"{prefix}batch BETWEEN {batches[0]} AND {batches[-1]}",
        near,
        f"{prefix}trace_lo IN (SELECT unnest(string_split('{traces}', ','))::UBIGINT)",
    )


def in_traces(requests: pl.DataFrame) -> Condition:
    return Condition(of_traces(requests, "_"))


def _selected(columns: Sequence[str]) -> str:
    return ", ".join(f"{_SPAN_COLUMNS.get(column, column)} AS {column}" for column in columns)

"""Completes Langfuse traces whose observations came in pages, from what the store now has."""

from collections.abc import Iterator
from dataclasses import replace

import orjson
import polars as pl

from tailgate_collector.decode.rows import Json, Rows
from tailgate_collector.files.formats import langfuse_turns as turns
from tailgate_collector.files.whole_trace import Span
from tailgate_collector.span_table import SCHEMA, Status


def join_pages(stored: pl.DataFrame) -> pl.DataFrame:
    """The spans to write, given whole traces with the columns of `tailgate export`."""
    imported = stored.filter(pl.col("scope").is_null())  # the others came by OTLP
    rows, labels = Rows(), list[str | None]()
    for (written_id,), trace in imported.group_by("trace_id"):
        trace_id = int(written_id, 16)
        for span in _changes(trace_id, list(map(_span, trace.iter_rows(named=True)))):
            span.add_to(rows, trace_id)
        labels += [trace["release_label"].last(ignore_nulls=True)] * (len(rows) - len(labels))  # type: ignore[list-item]
    label = pl.Series(labels, dtype=SCHEMA["release_label"])
    return rows.take().spans.with_columns(release_label=label)


def _changes(trace_id: int, spans: list[Span]) -> Iterator[Span]:
    observations = [span for span in spans if turns.TYPE in span.attributes]
    root_ids = {turns.root_id(trace_id, top) for top in (None, *observations)}
    roots = {span.id: span for span in spans if span.id in root_ids}
    tops = [span for span in observations if not span.parent_id or span.parent_id in roots]
    found = turns.find_turns(tops, observations)
    for turn in found:
        earlier = [roots[id_] for id_ in sorted({top.parent_id for top in turn.tops} - {0})]
        if not earlier:
            if turns.needs_root(turn, len(found) == 1):
                yield from turns.with_root(turn, turns.root_id(trace_id, turn.tops[0]))
            continue
        # Of two copies the store keeps the one that ends last, and then the larger parent id.
        kept = earlier.pop()
        root, *children = turns.with_root(turn, kept.id)
        if root.start_ns < kept.start_ns or root.end_ns > kept.end_ns:
            start_ns, end_ns = min(root.start_ns, kept.start_ns), max(root.end_ns, kept.end_ns)
            yield replace(root, start_ns=start_ns, end_ns=end_ns)
        yield from children
        yield from (replace(other, parent_id=kept.id, start_ns=other.end_ns) for other in earlier)


def _span(row: Json) -> Span:
    return Span(
        id=int(row["span_id"], 16),
        parent_id=int(row["parent_span_id"] or "0", 16),
        name=row["name"],
        start_ns=row["start_ns"],
        end_ns=row["end_ns"],
        failed=row["status"] == Status.ERROR.value,
        message=row["status_message"] or "",
        attributes=orjson.loads(row["attributes"]),
        resource=row["resource"],
    )

"""What Traceloop's OpenLLMetry adds to the GenAI conventions."""

import polars as pl

from tailgate_collector.conventions.signals import (
    Convention,
    event_ms,
    flag,
    lookup,
    number,
    text,
    true_when,
)

_DEFAULT_EVENT_LIMIT = 128
_STREAMING = ("gen_ai.is_streaming", "llm.is_streaming")
_type = text("llm.request.type")

# Every chunk is an event, and a full span drops its oldest. Jaeger and Zipkin keep the count of
# those in a tag, or lose it.
_dropped = pl.coalesce("dropped_events", number("otel.dropped_events_count"), 0)
_full = pl.col("events").str.count_matches('"time_ns":', literal=True) == _DEFAULT_EVENT_LIMIT
_may_stream = text("llm.request.type", "gen_ai.operation.name", *_STREAMING).is_not_null()

CONVENTION: Convention = {
    "work": pl.coalesce(
        lookup(_type, {"embedding": "embed", "rerank": "rerank"}),
        lookup(text("gen_ai.operation.name"), {"vector_db_retrieve": "ann_search"}),
    ),
    "model_call": true_when(_type.is_in(["chat", "completion"])),
    "tool": true_when(text("traceloop.span.kind") == "tool"),
    "streaming": flag(*_STREAMING),
    "first_chunk_ms": pl.when(_may_stream, _dropped == 0, ~_full).then(
        event_ms(r"(?:gen_ai|llm)\.content\.completion\.chunk")
    ),
}

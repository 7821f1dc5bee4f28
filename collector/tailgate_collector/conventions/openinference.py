"""OpenInference, the instrumentations of Arize Phoenix."""

import polars as pl

from tailgate_collector.conventions.signals import (
    Convention,
    event_ms,
    lookup,
    text,
    true_when,
)

_kind = text("openinference.span.kind").str.to_lowercase()
_is_call = _kind == "llm"
_first_chunk = pl.when(_is_call).then(event_ms("First Token Stream Event"))
_asked_to_stream = text("llm.invocation_parameters").str.contains(r'"stream(ing)?"\s*:\s*true')

CONVENTION: Convention = {
    "work": lookup(_kind, {"embedding": "embed", "retriever": "ann_search", "reranker": "rerank"}),
    "model_call": true_when(_is_call),
    "tool": true_when(_kind == "tool"),
    "streaming": pl.when(_is_call).then(_first_chunk.is_not_null() | _asked_to_stream),
    "first_chunk_ms": _first_chunk,
}

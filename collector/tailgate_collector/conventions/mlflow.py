"""MLflow Tracing, which may write any value as JSON, quotes included."""

import polars as pl

from tailgate_collector.conventions.signals import (
    Convention,
    count_in,
    event_ms,
    lookup,
    text,
    true_when,
)

_type = text("mlflow.spanType").str.strip_chars('"').str.to_lowercase()
_is_call = _type.is_in(["llm", "chat_model"])
_usage = text("mlflow.chat.tokenUsage")

CONVENTION: Convention = {
    "work": lookup(_type, {"embedding": "embed", "retriever": "ann_search", "reranker": "rerank"}),
    "model_call": true_when(_is_call),
    "tool": true_when(_type == "tool"),
    "input_tokens": count_in(_usage, "input_tokens"),
    "cached_tokens": count_in(_usage, "cache_read_input_tokens"),
    "output_tokens": count_in(_usage, "output_tokens"),
    # Chunks are numbered, so a later one cannot pass for a first that was dropped.
    "first_chunk_ms": pl.when(_is_call).then(event_ms(r"mlflow\.chunk\.item\.0")),
}

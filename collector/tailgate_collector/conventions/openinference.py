"""OpenInference, the instrumentations of Arize Phoenix."""

import polars as pl

from tailgate_collector.conventions.signals import (
    Convention,
    event_ns,
    lookup,
    plausible,
    since_start_ms,
    text,
    true_when,
)

_kind = text("openinference.span.kind").str.to_lowercase()
_scope = pl.col("scope").fill_null("").str.strip_prefix("openinference.instrumentation.")
# LlamaIndex gives this kind to every method of a model, also those that only build a request.
_is_call = (_kind == "llm") & ~pl.col("name").str.contains("._prepare_", literal=True)
_chunk_ns = pl.when(_is_call).then(event_ns("First Token Stream Event"))
_ended_first = (_scope == "llama_index") & (_chunk_ns > pl.col("end_ns"))
_asked_to_stream = text("llm.invocation_parameters").str.contains(r'"stream(ing)?"\s*:\s*true')

CONVENTION: Convention = {
    "work": lookup(_kind, {"embedding": "embed", "retriever": "ann_search", "reranker": "rerank"}),
    "model_call": true_when(_is_call),
    "tool": true_when(_kind == "tool"),
    "never_current": true_when(_kind.is_not_null() & (_scope == "langchain")),
    "streaming": pl.when(_is_call).then(_chunk_ns.is_not_null() | _asked_to_stream),
    "first_chunk_ms": since_start_ms(_chunk_ns),
    "chunk_after_end_ms": pl.when(_ended_first).then(
        plausible((_chunk_ns - pl.col("start_ns")) / 1e6)
    ),
    "opens_empty": true_when(_is_call & (_scope == "openai") & (pl.col("name") == "Response")),
}

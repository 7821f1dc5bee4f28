"""OpenTelemetry's semantic conventions: GenAI, databases, HTTP and functions."""

import polars as pl

from tailgate import attributes as names
from tailgate_collector.conventions.signals import (
    Convention,
    flag,
    lookup,
    seconds_as_ms,
    text,
    true_when,
)

_CACHES = ("redis", "valkey", "memcached")
_VECTOR_STORES = ("pinecone", "qdrant", "chroma", "milvus", "weaviate", "lancedb", "marqo")
_STORES = dict.fromkeys(_CACHES, "cache") | dict.fromkeys(_VECTOR_STORES, "ann_search")
_operation = text(names.OPERATION)
# Before operations had names, a call was known by its provider and model.
_call_of_old = (
    _operation.is_null()
    & text("gen_ai.system").is_not_null()
    & text(names.REQUEST_MODEL).is_not_null()
)

CONVENTION: Convention = {
    "work": pl.coalesce(
        lookup(_operation, {"embeddings": "embed", "retrieval": "ann_search", "rerank": "rerank"}),
        lookup(text("db.system.name", "db.system"), _STORES),
    ),
    "tool": true_when(_operation == "execute_tool"),
    "opens_empty": true_when(text("openai.api.type") == "responses"),
    "route": text("http.route"),
    "cold_start": flag(names.COLD_START),
    "streaming": flag(names.REQUEST_STREAM),
    "model_call": true_when(
        _operation.is_in(["chat", "text_completion", "generate_content"]) | _call_of_old
    ),
    # Our SDK writes this too, but knows an empty chunk from a token and says so itself.
    "first_chunk_ms": pl.when(text(names.MODEL_CALL).is_null()).then(
        seconds_as_ms(names.TIME_TO_FIRST_CHUNK)
    ),
}

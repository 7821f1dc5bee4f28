"""LangSmith's OpenTelemetry mode, which calls a retriever's operation `embeddings`."""

from tailgate_collector.conventions.signals import Convention, lookup, text, true_when

_kind = text("langsmith.span.kind").str.to_lowercase()

CONVENTION: Convention = {
    "work": lookup(_kind, {"embedding": "embed", "retriever": "ann_search"}),
    "model_call": _kind == "llm",
    "tool": true_when(_kind == "tool"),
}

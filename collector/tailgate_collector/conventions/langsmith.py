"""LangSmith's OpenTelemetry mode, which calls a retriever's operation `embeddings`."""

import polars as pl

from tailgate_collector.conventions.signals import Convention, count_in, lookup, text, true_when
from tailgate_collector.conventions.statuses import CONTROL_FLOW

_kind = text("langsmith.span.kind").str.to_lowercase()
_is_call = _kind == "llm"
_usage = pl.when(_is_call).then(text("langsmith.metadata.usage_metadata"))
# It records every error as a plain Exception, whose message names the real one.
_paused = pl.col("events").str.contains(rf'"exception\.message":\s*"(?:{CONTROL_FLOW})\(')

CONVENTION: Convention = {
    "work": lookup(_kind, {"embedding": "embed", "retriever": "ann_search"}),
    "model_call": _is_call,
    "tool": true_when(_kind == "tool"),
    "never_current": true_when(_kind.is_not_null()),
    "control_flow": true_when(_kind.is_not_null() & _paused),
    "cancelled": true_when(text("langsmith.metadata.ls_run_status") == "cancelled"),
    "cached_tokens": count_in(_usage, "cache_read"),
    "reasoning_tokens": count_in(_usage, "reasoning"),
}

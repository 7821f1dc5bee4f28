"""The Vercel AI SDK."""

import polars as pl

from tailgate_collector.conventions.signals import (
    Convention,
    lookup,
    number,
    seconds_as_ms,
    text,
    true_when,
)

# Such as `ai.streamText.doStream`. Only its last part tells a call from the function around it.
_operation = text("ai.operationId").str.extract(r"(\w+)$")
_first_chunk = number("ai.response.msToFirstChunk", "ai.stream.msToFirstChunk")

CONVENTION: Convention = {
    "work": lookup(_operation, {"doembed": "embed", "dorerank": "rerank"}),
    "model_call": true_when(_operation.is_in(["doStream", "doGenerate"])),
    "tool": true_when(_operation == "toolCall"),
    # On Node 20 a tool's span hangs beside the stream's, not beneath it.
    "waits_for_tools": true_when(_operation == "doStream"),
    "streaming": lookup(_operation, {"dostream": True, "dogenerate": False}),
    "model": text("ai.response.model", "ai.model.id"),
    "input_tokens": number("ai.usage.inputTokens", "ai.usage.promptTokens"),
    "output_tokens": number("ai.usage.outputTokens", "ai.usage.completionTokens"),
    "cached_tokens": number("ai.usage.cachedInputTokens"),
    "reasoning_tokens": number("ai.usage.reasoningTokens"),
    "opens_empty": true_when(
        _first_chunk.is_not_null() & text("ai.model.provider").str.ends_with(".responses")
    ),
    "first_chunk_ms": pl.coalesce(
        _first_chunk,
        seconds_as_ms("gen_ai.client.operation.time_to_first_chunk"),
    ),
}

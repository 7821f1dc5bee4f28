"""Token counts and phase timings, as model servers report them."""

import math
from typing import Any

from tailgate import attributes as names
from tailgate._frames.flags import Fields, either, fields
from tailgate._settings.log import warn_once


def reported(response: Any) -> dict[str, Any]:
    """The attributes that a response, or one chunk of it, supports."""
    body = fields(response)
    if "data" in body and "usage" not in body:  # a named event, or Mistral's wrapper
        body = fields(body["data"])
    if body.get("type") == "message_start":
        body = fields(body.get("message"))
    elif str(body.get("type")).startswith("response.") or body.get("event_type") == "stream-end":
        body = fields(body.get("response"))
    elif body.get("type") == "message-end":
        body = fields(body.get("delta"))
    usage = fields(body.get("usage") or fields(either(body, "x_groq", "metadata")).get("usage"))
    metadata = fields(either(body, "usage_metadata", "usageMetadata"))  # Gemini's or LangChain's
    found: dict[str, Any] = {}
    for source in (
        _llama_cpp(fields(body.get("timings"))),
        _ollama(body),
        _vllm(fields(body.get("metrics"))),
        _groq(usage),
        _tokens(usage or metadata),
        _bedrock(usage),
        _cohere(usage or fields(body.get("meta"))),
        _gemini(metadata),
    ):
        found.update((key, value) for key, value in source.items() if is_amount(value))
    if body.get("type") == "message" and body.get("stop_reason") is None:
        found.pop(names.OUTPUT_TOKENS, None)  # Anthropic opens a stream with a placeholder
    if isinstance(model := either(body, "model", "model_version", "modelVersion"), str) and model:
        found[names.RESPONSE_MODEL] = model
    return found


def reported_or_nothing(response: Any) -> dict[str, Any]:
    try:
        return reported(response)
    except Exception as error:
        warn_once(f"cannot read usage from a {type(response).__name__}: {type(error).__name__}")
        return {}


def is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _tokens(usage: Fields) -> Fields:
    inputs = fields(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    outputs = fields(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    cache_read = usage.get("cache_read_input_tokens")
    # Anthropic's count of input leaves out what was read from or written to the cache.
    whole_input = _sum(
        usage.get("input_tokens"), cache_read, usage.get("cache_creation_input_tokens")
    )
    prompt = _first(usage.get("prompt_tokens"), whole_input)
    output = _first(usage.get("completion_tokens"), usage.get("output_tokens"))
    reasoning = _first(outputs.get("reasoning_tokens"), outputs.get("thinking_tokens"))
    # xAI counts reasoning beside the output and not within it, which its total shows.
    total = usage.get("total_tokens")
    if total and output is not None and reasoning and total == _sum(prompt, output, reasoning):
        output += reasoning
    return {
        names.INPUT_TOKENS: prompt,
        names.CACHED_TOKENS: _first(inputs.get("cached_tokens"), cache_read),
        names.OUTPUT_TOKENS: output,
        names.REASONING_TOKENS: reasoning,
    }


def _bedrock(usage: Fields) -> Fields:
    """As Anthropic's, its count of input leaves the cache out."""
    cached, written = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    return {
        names.INPUT_TOKENS: _sum(usage.get("inputTokens"), cached, written),
        names.CACHED_TOKENS: cached,
        names.OUTPUT_TOKENS: usage.get("outputTokens"),
    }


def _cohere(usage: Fields) -> Fields:
    """It counts in floats, and bills for fewer tokens than the model reads."""
    counts = fields(either(usage, "tokens", "billed_units"))
    given: Fields = {
        names.INPUT_TOKENS: counts.get("input_tokens"),
        names.CACHED_TOKENS: usage.get("cached_tokens"),
        names.OUTPUT_TOKENS: counts.get("output_tokens"),
    }
    return {key: round(count) for key, count in given.items() if is_amount(count)}


def _gemini(usage: Fields) -> Fields:
    """Its count of output leaves the thoughts out."""
    if not usage:
        return usage
    prompt = either(usage, "prompt_token_count", "promptTokenCount")
    of_tools = either(usage, "tool_use_prompt_token_count", "toolUsePromptTokenCount")
    answer = either(usage, "candidates_token_count", "candidatesTokenCount")
    thoughts = either(usage, "thoughts_token_count", "thoughtsTokenCount")
    return {
        names.INPUT_TOKENS: _sum(prompt, of_tools),
        names.CACHED_TOKENS: either(usage, "cached_content_token_count", "cachedContentTokenCount"),
        names.OUTPUT_TOKENS: _first(_sum(answer, thoughts), thoughts),
        names.REASONING_TOKENS: thoughts,
    }


def _llama_cpp(timings: Fields) -> Fields:
    return {
        names.ENGINE_PREFILL_MS: timings.get("prompt_ms"),
        names.ENGINE_DECODE_MS: timings.get("predicted_ms"),
        names.INPUT_TOKENS: _sum(timings.get("prompt_n"), timings.get("cache_n")),
        names.CACHED_TOKENS: timings.get("cache_n"),
        names.OUTPUT_TOKENS: timings.get("predicted_n"),
    }


def _ollama(body: Fields) -> Fields:
    return {
        names.ENGINE_LOAD_MS: _scaled(body.get("load_duration"), 1e-6),
        names.ENGINE_PREFILL_MS: _scaled(body.get("prompt_eval_duration"), 1e-6),
        names.ENGINE_DECODE_MS: _scaled(body.get("eval_duration"), 1e-6),
        names.INPUT_TOKENS: body.get("prompt_eval_count"),
        names.OUTPUT_TOKENS: body.get("eval_count"),
    }


def _vllm(metrics: Fields) -> Fields:
    return {
        names.ENGINE_QUEUE_MS: metrics.get("queue_time_ms"),
        names.ENGINE_PREFILL_MS: metrics.get("time_to_first_token_ms"),  # excludes the queue
        names.ENGINE_DECODE_MS: metrics.get("generation_time_ms"),
    }


def _groq(usage: Fields) -> Fields:
    return {
        names.ENGINE_QUEUE_MS: _scaled(usage.get("queue_time"), 1e3),
        names.ENGINE_PREFILL_MS: _scaled(usage.get("prompt_time"), 1e3),
        names.ENGINE_DECODE_MS: _scaled(usage.get("completion_time"), 1e3),
    }


def _first(*values: Any) -> Any:
    return next(filter(is_amount, values), None)


def _sum(base: Any, *more: Any) -> Any:
    return base + sum(filter(is_amount, more)) if is_amount(base) else None


def _scaled(value: Any, factor: float) -> float | None:
    return round(float(value) * factor, 6) if is_amount(value) else None

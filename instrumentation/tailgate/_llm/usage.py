"""Token counts and phase timings, as model servers report them."""

import math
from collections.abc import Mapping
from typing import Any

from tailgate import attributes as names
from tailgate._core.chunks import fields
from tailgate._settings.log import warn_once

Fields = Mapping[str, Any]


def reported(response: Any) -> dict[str, Any]:
    """The attributes that a response, or one chunk of it, supports."""
    body = fields(response)
    if body.get("type") == "message_start":
        body = fields(body.get("message"))
    elif str(body.get("type")).startswith("response."):
        body = fields(body.get("response"))
    usage = fields(body.get("usage") or fields(body.get("x_groq")).get("usage"))
    found: dict[str, Any] = {}
    for source in (
        _llama_cpp(fields(body.get("timings"))),
        _ollama(body),
        _vllm(fields(body.get("metrics"))),
        _groq(usage),
        _tokens(usage),
    ):
        found.update((key, value) for key, value in source.items() if is_amount(value))
    if body.get("type") == "message" and body.get("stop_reason") is None:
        found.pop(names.OUTPUT_TOKENS, None)  # Anthropic opens a stream with a placeholder
    if isinstance(model := body.get("model"), str) and model:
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
    return {
        names.INPUT_TOKENS: _first(usage.get("prompt_tokens"), whole_input),
        names.CACHED_TOKENS: _first(inputs.get("cached_tokens"), cache_read),
        names.OUTPUT_TOKENS: _first(usage.get("completion_tokens"), usage.get("output_tokens")),
        names.REASONING_TOKENS: _first(
            outputs.get("reasoning_tokens"), outputs.get("thinking_tokens")
        ),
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

"""SGLang: a span for the request, one below it for each thread, and the stages below those."""

import polars as pl

from tailgate_collector.conventions.signals import Convention, number, text, true_when
from tailgate_collector.conventions.vllm import ENGINE_STEP

_PHASES = {
    "prefill_waiting": "queue",
    "decode_waiting": "queue",
    "prefill_forward": "prefill",
    "decode_forward": "decode",
}
_is_request = text("module").str.starts_with("sglang::")
_is_thread = text("thread_label").is_not_null() & pl.col("name").str.contains(r"\| pid:\d+\)$")

CONVENTION: Convention = {
    # Stages have no attribute to be known by.
    "phase": pl.col("name").replace_strict(_PHASES, default=None),
    "default_step": pl.when(_is_request | _is_thread).then(pl.lit(ENGINE_STEP)),
    "model_call": true_when(_is_request),
    "engine": true_when(_is_request),
    "call_id": pl.when(_is_request).then(text("bootstrap_room")),
    "cached_tokens": number("gen_ai.usage.cached_tokens"),
}

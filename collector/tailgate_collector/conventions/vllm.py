"""vLLM's `llm_request` span, whose attribute names the other engines share."""

import polars as pl

from tailgate_collector.conventions.signals import Convention, seconds_as_ms, text, true_when

QUEUE = "gen_ai.latency.time_in_queue"
FIRST_TOKEN = "gen_ai.latency.time_to_first_token"
LAST_TOKEN = "gen_ai.latency.e2e"
ENGINE_STEP = "engine"

_LOADING = ["Overall Loading", "Worker init", "Loading (GPU)", "Loading (CPU)", "Load weights"]
_is_engine = true_when(text(QUEUE, FIRST_TOKEN, LAST_TOKEN).is_not_null())
# An engine that does not report its queue has it inside its prefill.
_queue_apart = seconds_as_ms(QUEUE).is_not_null()

CONVENTION: Convention = {
    "default_step": pl.when(_is_engine).then(pl.lit(ENGINE_STEP)),
    "start_up": pl.when(_is_engine)
    .then(False)
    .otherwise(true_when(text("code.namespace").str.starts_with("vllm."))),
    "model_call": _is_engine,
    "engine": _is_engine,
    "call_first_token_ms": seconds_as_ms(FIRST_TOKEN),
    "last_token_ms": seconds_as_ms(LAST_TOKEN),
    "queue_ms": seconds_as_ms(QUEUE),
    "prefill_ms": pl.when(_queue_apart).then(seconds_as_ms("gen_ai.latency.time_in_model_prefill")),
    "decode_ms": pl.when(_queue_apart).then(seconds_as_ms("gen_ai.latency.time_in_model_decode")),
}
# vLLM traces its loading and warming up with a tracer named after each of its modules.
_in_vllm = pl.col("scope").str.starts_with("vllm.") | pl.col("name").is_in(_LOADING)
START_UP: Convention = {"start_up": true_when(_in_vllm & (pl.col("name") != "llm_request"))}

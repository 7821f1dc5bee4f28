"""What Tailgate's own SDK writes."""

import polars as pl

from tailgate import attributes as names
from tailgate_collector.conventions.signals import Convention, flag, number, text

CONVENTION: Convention = {
    "action": text(names.ACTION),
    "step": text(names.STEP),
    "default_step": pl.when(flag(names.MODEL_CALL)).then(pl.lit("llm")),
    "load_run": text(names.LOAD_RUN),
    "budget": text(names.BUDGET),
    "paused": flag(names.PAUSED),
    "unfinished": flag(names.UNFINISHED),
    "cancelled": flag(names.CANCELLED),
    "race_loser": flag(names.RACE_LOSER),
    "escalated": flag(names.ESCALATED),
    "cache_hit": flag(names.CACHE_HIT),
    "queue_depth": number(names.QUEUE_DEPTH),
    "streaming": flag(names.STREAMING),
    "first_token_ms": number(names.FIRST_TOKEN_MS, names.FIRST_OUTPUT_MS),
    "first_token_is_byte": pl.when(number(names.FIRST_TOKEN_MS).is_null()).then(
        flag(names.FIRST_OUTPUT_IS_BYTE)
    ),
    "call_first_token_is_byte": flag(names.CALL_FIRST_TOKEN_IS_BYTE),
    "model_call": flag(names.MODEL_CALL),
    "sent_ms": number(names.CALL_SENT_MS),
    "first_reasoning_ms": number(names.CALL_FIRST_REASONING_MS),
    "call_first_token_ms": number(names.CALL_FIRST_TOKEN_MS),
    "last_token_ms": number(names.CALL_LAST_TOKEN_MS),
    "load_ms": number(names.ENGINE_LOAD_MS),
    "queue_ms": number(names.ENGINE_QUEUE_MS),
    "prefill_ms": number(names.ENGINE_PREFILL_MS),
    "decode_ms": number(names.ENGINE_DECODE_MS),
    "time_per_token_ms": number(names.CALL_TIME_PER_TOKEN_MS),
    "longest_gap_ms": number(names.CALL_LONGEST_GAP_MS),
}

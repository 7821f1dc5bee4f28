"""Signals: what attribution needs to know about a span, whichever convention said it.

A convention maps signals to Polars expressions over attributes and the span's own columns. An
expression is skipped when none of its attributes occurs in a batch, so it must be null on a span
that has none of them.
"""

from collections.abc import Mapping

import polars as pl

Convention = Mapping[str, pl.Expr]

ATTRIBUTE_PREFIX = "@"

SIGNALS = pl.Schema(
    {
        "action": pl.String,
        "step": pl.String,  # stated by the application
        "phase": pl.String,  # the span is an engine's queue, prefill or decode
        "work": pl.String,  # cache, ann_search, embed or rerank
        "default_step": pl.String,  # in place of the span's name, when nothing else applies
        "route": pl.String,
        "span_release": pl.String,
        "span_environment": pl.String,
        "session_id": pl.String,
        "load_run": pl.String,
        "budget": pl.String,
        "paused": pl.Boolean,  # it is a wait for a person
        "tool": pl.Boolean,  # the span runs a tool that a model asked for
        "waits_for_tools": pl.Boolean,  # a call's span stays open while its tools run
        "listener": pl.Boolean,  # it only waits for a disconnect
        "transport": pl.Boolean,  # it passes a piece of a request or a response on
        "sends_body": pl.Boolean,  # that piece is of the response's body
        "start_up": pl.Boolean,  # it is part of an engine's start, which no user waits for
        "never_current": pl.Boolean,  # other instrumentations' spans run in it, but hang beside it
        "describes_child": pl.Boolean,  # a library wrote a call's attributes on its caller's span
        "stated_root": pl.Boolean,  # its parent, if it names one, will never come
        "response_status": pl.Float64,  # HTTP's, or the like of a gRPC code
        "names_error": pl.Boolean,  # an attribute says that it failed
        "control_flow": pl.Boolean,  # its exception paused or rescheduled it
        "unfinished": pl.Boolean,
        "cancelled": pl.Boolean,
        "race_loser": pl.Boolean,
        "cold_start": pl.Boolean,
        "escalated": pl.Boolean,
        "cache_hit": pl.Boolean,
        "queue_depth": pl.Int64,
        "streaming": pl.Boolean,
        "first_token_ms": pl.Float64,  # of a request, as its user saw it
        "first_token_is_byte": pl.Boolean,  # the body's format is unknown
        "call_first_token_is_byte": pl.Boolean,
        "opens_empty": pl.Boolean,  # the call's first chunk is known to hold no text
        "model_call": pl.Boolean,
        "engine": pl.Boolean,  # the span is the inference server's own
        "call_id": pl.String,  # shared by the engines that serve one call together
        "model": pl.String,
        "input_tokens": pl.Int64,
        "cached_tokens": pl.Int64,
        "output_tokens": pl.Int64,
        "reasoning_tokens": pl.Int64,
        # Moments of a model call, from the start of its span
        "sent_ms": pl.Float64,
        "first_chunk_ms": pl.Float64,  # which may be empty
        "chunk_after_end_ms": pl.Float64,  # the first, where the span ended as its stream opened
        "first_reasoning_ms": pl.Float64,
        "call_first_token_ms": pl.Float64,
        "last_token_ms": pl.Float64,
        # Lengths that the server reported
        "load_ms": pl.Float64,
        "queue_ms": pl.Float64,
        "prefill_ms": pl.Float64,
        "decode_ms": pl.Float64,
        "time_per_token_ms": pl.Float64,
        "longest_gap_ms": pl.Float64,
    }
)

_LARGEST_NUMBER = 1e10


def text(*keys: str) -> pl.Expr:
    """The first of these attributes that the span has."""
    return pl.coalesce(ATTRIBUTE_PREFIX + key for key in keys)


def plausible(value: pl.Expr) -> pl.Expr:
    """`value` as a number. Engines write -1 for "unknown", so negatives are missing too."""
    value = value.cast(pl.Float64, strict=False)
    return pl.when(value.is_between(0, _LARGEST_NUMBER)).then(value)


def number(*keys: str) -> pl.Expr:
    return plausible(text(*keys))


def seconds_as_ms(*keys: str) -> pl.Expr:
    return plausible(number(*keys) * 1000)


def count_in(json: pl.Expr, *keys: str) -> pl.Expr:
    """The number under the first of these keys, at any depth of a JSON text."""
    return plausible(pl.coalesce(json.str.extract(rf'"{key}"\s*:\s*(\d+)') for key in keys))


def since_start_ms(instant_ns: pl.Expr) -> pl.Expr:
    """An instant as an offset into the span; null when it lies outside."""
    offset = instant_ns - pl.col("start_ns")
    # Some sources cut their times to milliseconds.
    inside = (offset > -1_000_000) & (instant_ns - pl.col("end_ns") < 1_000_000)
    return pl.when(inside).then(offset.clip(0) / 1e6)


def event_ns(name_pattern: str) -> pl.Expr:
    """When the first event of this name happened."""
    instant = pl.col("events").str.extract(rf'"name":\s*"{name_pattern}",\s*"time_ns":\s*(\d+)')
    return instant.cast(pl.Int64, strict=False)


def event_ms(name_pattern: str) -> pl.Expr:
    return since_start_ms(event_ns(name_pattern))


def flag(*keys: str) -> pl.Expr:
    return lookup(text(*keys), {"true": True, "1": True, "false": False, "0": False})


def lookup(value: pl.Expr, meanings: Mapping[str, str] | Mapping[str, bool]) -> pl.Expr:
    """What `value` means, whatever its case; null when it is not listed."""
    return value.str.to_lowercase().replace_strict(dict(meanings), default=None)


def true_when(condition: pl.Expr) -> pl.Expr:
    """True or null, so that a later convention may still have its say."""
    return pl.when(condition).then(True)

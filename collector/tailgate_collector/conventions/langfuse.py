"""Langfuse's observations."""

import polars as pl

from tailgate_collector.conventions.signals import (
    Convention,
    count_in,
    flag,
    lookup,
    since_start_ms,
    text,
    true_when,
)

_type = text("langfuse.observation.type").str.to_lowercase()
_usage = text("langfuse.observation.usage_details")

_CACHE_READS = ("input_cached_tokens", "input_cache_read", "cache_read_input_tokens")
_CACHE_WRITES = ("input_cache_creation", "cache_creation_input_tokens")
_REASONING = ("output_reasoning_tokens", "output_reasoning")


def _whole(bucket: str, *others: tuple[str, ...]) -> pl.Expr:
    """Langfuse's own buckets do not overlap, unless their total shows that they do."""
    overlap = count_in(_usage, "total") == count_in(_usage, "input") + count_in(_usage, "output")
    rest = pl.sum_horizontal(count_in(_usage, *keys) for keys in others)
    return count_in(_usage, bucket) + pl.when(overlap).then(0).otherwise(rest)


def _instant_ns(written: pl.Expr) -> pl.Expr:
    """ISO 8601, bare or in quotes, and in UTC unless it names an offset."""
    bare = written.str.strip_chars('"\\ ').str.replace(" ", "T", literal=True)
    return pl.coalesce(
        bare.str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False)
        .dt.epoch("us")
        .clip(0, 2**63 // 1000)
        * 1000
        for form in ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f")
    )


CONVENTION: Convention = {
    "work": lookup(_type, {"embedding": "embed", "retriever": "ann_search"}),
    "span_release": text("langfuse.release"),
    "span_environment": text("langfuse.environment"),
    "model_call": true_when(_type == "generation"),
    "tool": true_when(_type == "tool"),
    "stated_root": true_when(
        flag("langfuse.internal.as_root") | flag("langfuse.internal.is_app_root")
    ),
    "input_tokens": pl.coalesce(
        _whole("input", _CACHE_READS, _CACHE_WRITES),
        count_in(_usage, "prompt_tokens", "input_tokens"),
    ),
    "cached_tokens": count_in(_usage, "cached_tokens", *_CACHE_READS),
    "output_tokens": pl.coalesce(
        _whole("output", _REASONING), count_in(_usage, "completion_tokens", "output_tokens")
    ),
    "reasoning_tokens": count_in(_usage, "reasoning_tokens", *_REASONING),
    "first_chunk_ms": since_start_ms(
        _instant_ns(text("langfuse.observation.completion_start_time"))
    ),
}

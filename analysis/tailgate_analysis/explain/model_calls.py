"""What an action's model calls were asked to do, and what that cost in time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_analysis.explain.groups import Groups, side_by_side
from tailgate_analysis.explain.relations import Measure, Relation, relate, step_time
from tailgate_analysis.selection import Traffic, load_more
from tailgate_analysis.stats import Floats
from tailgate_sql.read import all_of, column_expression, compare, unless

_COLUMNS = ("input_tokens", "uncached_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")


@dataclass(frozen=True)
class ModelWork:
    """None stands for what no request reports."""

    calls_a_model: bool
    prefill: Relation | None  # against the prompt's tokens that no cache served
    prefill_is_estimate: bool
    decode: Relation | None  # with reasoning, against all output tokens
    reasoning: Relation | None  # the first token, or else the duration, against reasoning tokens
    reasoning_share: float | None  # of all output tokens
    cached_share: float | None  # of all input tokens
    prompt_cache: Groups | None
    cache: Groups | None  # the application's own
    streams: bool


def model_work(traffic: Traffic, action: str) -> ModelWork:
    sample = traffic.detail(action)
    frame = load_more(traffic.reader, sample, *_COLUMNS, "cache_hit", "model_calls")
    frame = frame.cast(pl.Float64).with_columns(pl.col("reasoning_tokens").replace(0, None))
    prompt, uncached, cached, answer, reasoning = (frame[name].to_numpy() for name in _COLUMNS)
    hit = frame["cache_hit"].to_numpy()
    streams = not np.isnan(sample.ttft).all()
    waiting = "ttft" if streams else "duration"

    def share(part: Floats, whole: Floats) -> float | None:
        some, everything = (float(np.nansum(each * sample.weight)) for each in (part, whole))
        return some / everything if some and everything else None

    def against(tokens: Floats, column: str, time: Measure) -> Relation | None:
        expression = column_expression(column, zero_is_missing=column == "reasoning_tokens")
        return relate(traffic, action, Measure(tokens, expression), time)

    wait = Measure(sample.metric(waiting), column_expression(waiting))
    has_prompt, was_cached = compare("input_tokens", ">", 0), compare("cached_tokens", ">", 0)
    by_prompt = [
        ("Hit", was_cached.sql, cached > 0),
        ("Miss", all_of(has_prompt, unless(was_cached)).sql, (prompt > 0) & ~(cached > 0)),
    ]
    by_hit = [("Hit", "cache_hit", hit == 1), ("Miss", "NOT cache_hit", hit == 0)]
    cached_share = share(cached, prompt)
    return ModelWork(
        (frame["model_calls"] > 0).any() or streams,
        against(uncached, "uncached_tokens", step_time(sample, ["prefill"])),
        sample.prefill_is_estimate,
        against(answer, "output_tokens", step_time(sample, ["decode", "reasoning"])),
        against(reasoning, "reasoning_tokens", wait),
        share(reasoning, answer),
        cached_share,
        side_by_side(traffic, action, sample, by_prompt, waiting) if cached_share else None,
        None if np.isnan(hit).all() else side_by_side(traffic, action, sample, by_hit),
        streams,
    )

"""What an action's model calls were asked to do, and what that cost in time."""

from dataclasses import dataclass

import numpy as np

from tailgate_analysis.explain.groups import Groups, side_by_side
from tailgate_analysis.explain.relations import Measure, Relation, relate, step_time
from tailgate_analysis.selection.attributes import detail_columns
from tailgate_analysis.selection.sample import Floats
from tailgate_analysis.selection.traffic import Traffic

_COLUMNS = {
    "prompt": "input_tokens",
    "uncached": "(input_tokens - coalesce(cached_tokens, 0))",
    "cached": "cached_tokens",
    "answer": "output_tokens",
    "reasoning": "nullif(reasoning_tokens, 0)",
    "hit": "cache_hit",
    "calls": "model_calls",
}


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
    frame = detail_columns(traffic, action, {n: f"{sql}::DOUBLE" for n, sql in _COLUMNS.items()})
    column = {name: Measure(frame[name].to_numpy(), sql) for name, sql in _COLUMNS.items()}
    streams = not np.isnan(sample.ttft).all()
    waiting = "ttft" if streams else "duration"

    def share(part: Floats, whole: Floats) -> float | None:
        some, everything = (float(np.nansum(each * sample.weight)) for each in (part, whole))
        return some / everything if some and everything else None

    cached, prompt, hit = (column[name].values for name in ("cached", "prompt", "hit"))
    by_prompt = [
        ("Hit", "cached_tokens > 0", cached > 0),
        (
            "Miss",
            "input_tokens > 0 AND coalesce(cached_tokens, 0) = 0",
            (prompt > 0) & ~(cached > 0),
        ),
    ]
    by_hit = [("Hit", "cache_hit", hit == 1), ("Miss", "NOT cache_hit", hit == 0)]
    cached_share = share(cached, prompt)
    return ModelWork(
        bool((column["calls"].values > 0).any()) or streams,
        relate(traffic, action, column["uncached"], step_time(sample, ["prefill"])),
        sample.prefill_is_estimate,
        relate(traffic, action, column["answer"], step_time(sample, ["decode", "reasoning"])),
        relate(
            traffic, action, column["reasoning"], Measure(sample.metric(waiting), f"{waiting}_ms")
        ),
        share(column["reasoning"].values, column["answer"].values),
        cached_share,
        side_by_side(traffic, action, sample, by_prompt, waiting) if cached_share else None,
        None if np.isnan(hit).all() else side_by_side(traffic, action, sample, by_hit),
        streams,
    )

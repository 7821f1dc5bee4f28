"""Decides which step each node of the forest belongs to."""

import numpy as np
import polars as pl

from tailgate_collector.attribution import load_runs, names, trees
from tailgate_collector.attribution.call_identity import Identity
from tailgate_collector.attribution.trees import Flags, Ints
from tailgate_collector.span_table import Kind

STANDARD_STEPS = (
    "auth",
    "cache",
    "embed",
    "ann_search",
    "rerank",
    "network",
    "queue",
    "prefill",
    "decode",
    "post_processing",
)
OTHER = "other"
LLM = "llm"
OUTSIDE_ENGINE = "outside_engine"


def stated_steps(spans: pl.DataFrame) -> pl.Series:
    """The step that the SDK, a rule, the span's name or an engine gives outright, or null."""
    lowered = pl.col("name").str.to_lowercase()
    chosen = names.without_sure_ids(spans["step"].fill_null(spans["action"]))
    return spans.select(
        pl.coalesce(
            pl.lit(chosen),
            "ruled_step",
            pl.when(lowered.is_in(STANDARD_STEPS)).then(lowered),
            "phase",
        ).alias("stated_step")
    ).to_series()


def assign_steps(
    nodes: pl.DataFrame, parent: Ints, answers_client: Flags, around_engine: Flags, calls: Identity
) -> pl.DataFrame:
    """Return each node's `step`, and `remainder`: whether the step is only the node's own time."""
    served = load_runs.serves_generator(nodes, parent, answers_client)
    is_request = nodes["is_request"].to_numpy() | served
    calls_server = np.zeros(len(parent), np.bool_)
    calls_server[parent[answers_client]] = True
    is_own_time = is_request & ~(calls_server & load_runs.sent_by_generator(nodes))

    # A request that is itself one call, or one search, has no time of its own.
    is_call = pl.lit(pl.Series(calls.describes & ~calls.shared & ~around_engine))
    is_client = pl.col("engine").is_null() & pl.col("load_run").is_null()
    own_step = pl.coalesce("work", pl.when(is_call & is_client).then(pl.lit(LLM)), pl.lit(OTHER))

    def inherited(column: str, allowed: Flags) -> pl.Series:
        source = trees.nearest(parent, nodes[column].is_not_null().to_numpy() & allowed)
        return nodes[column].gather(pl.Series(source).set(pl.Series(source < 0), None))

    named = inherited("stated_step", ~is_request).fill_null(inherited("work", ~is_request))
    remainder = (
        pl.when(pl.lit(pl.Series(is_own_time)))
        .then(own_step)
        .when(pl.lit(named).is_not_null())
        .then(None)
        .when(pl.lit(pl.Series(calls_server)))
        .then(pl.lit("network"))
        .when(pl.lit(pl.Series(around_engine)))
        .then(pl.lit(OUTSIDE_ENGINE))
    )
    step = pl.coalesce(remainder, pl.lit(named), "default_step", "plain_name")
    # The HTTP request that carries a model call is that call, and no step beside it.
    above = pl.Series(np.maximum(parent, 0))
    carries_call = (
        (pl.col("kind") == Kind.CLIENT)
        & pl.col("name").str.contains(r"^(HTTP )?POST\b")
        & pl.col("model_call").gather(above)
    )
    return nodes.select(
        step=pl.when(carries_call, pl.coalesce(remainder, pl.lit(named)).is_null())
        .then(step.gather(above))
        .otherwise(step),
        remainder=remainder.is_not_null(),
    )

"""A model waits while a tool runs inside its call, so that time is no part of its phases."""

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Flags, Ints

_NEVER = np.iinfo(np.int64).max


def tools_into_calls(nodes: pl.DataFrame) -> Ints:
    """The parents, with each tool moved from beside the call that waits for it to beneath it."""
    parent: Ints = nodes["parent"].to_numpy()
    if not nodes["waits_for_tools"].any():
        return parent
    spans = nodes.filter(pl.col("parent") >= 0).select(
        "node", "parent", "start_ns", "end_ns", "tool", "waits_for_tools"
    )
    middle = pl.col("start_ns") + (pl.col("end_ns") - pl.col("start_ns")) // 2
    tools = spans.filter("tool").select("node", "parent", at=middle).sort("at")
    calls = spans.filter("waits_for_tools").select("parent", "end_ns", call="node", at="start_ns")
    moves = tools.join_asof(calls.sort("at"), on="at", by="parent", check_sortedness=False)
    moves = moves.filter(pl.col("at") < pl.col("end_ns"))
    parent = parent.copy()
    parent[moves["node"].to_numpy()] = moves["call"].to_numpy()
    return parent


def calls_around_tools(nodes: pl.DataFrame, parent: Ints, is_call: Flags) -> Ints:
    """For each tool, the nearest call above it. Other nodes have -1."""
    is_tool = nodes["tool"].fill_null(False).to_numpy()
    return np.where(is_tool, trees.nearest_above(parent, is_call) if is_tool.any() else -1, -1)


def without_tool_time(
    phases: pl.DataFrame, nodes: pl.DataFrame, parent: Ints, is_call: Flags
) -> pl.DataFrame:
    """Cut each phase into the pieces in which none of its call's tools ran."""
    call = calls_around_tools(nodes, parent, is_call)
    if (call < 0).all():
        return phases
    tools = nodes.select("start_ns", "end_ns", node=call).filter(call >= 0).sort("start_ns")
    before_each = tools.select(
        "node",
        free_from=pl.col("end_ns").cum_max().shift(fill_value=0).over("node"),
        free_until="start_ns",
    )
    after_all = tools.group_by("node").agg(
        free_from=pl.col("end_ns").max(), free_until=pl.lit(_NEVER, pl.Int64)
    )
    free = pl.concat([before_each, after_all])
    return (
        phases.with_row_index("phase")
        .join(free, on="node", how="left", maintain_order="left_right")
        .with_columns(
            start_ns=pl.max_horizontal("start_ns", "free_from"),
            end_ns=pl.min_horizontal("end_ns", "free_until"),
        )
        .filter(pl.col("free_from").is_null() | (pl.col("start_ns") < pl.col("end_ns")))
        .with_columns(pl.col("counted") & pl.col("phase").is_first_distinct())
        .select(phases.columns)
    )

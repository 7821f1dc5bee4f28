"""Finds a home on the critical path for work that its own parent would hide.

A handler that opens a model's stream and returns it ends long before the stream does, while the
request goes on waiting. Clipped to that handler, the whole decode would be lost.
"""

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.critical_path import SLACK_DIVISOR
from tailgate_collector.attribution.trees import Flags, Ints

_MOST_LEVELS = 32
_MOST_PAIRS = 100_000  # of spans to place and spans that may hold them, under one parent

_length, _client = pl.col("end_ns") - pl.col("start_ns"), pl.col("parent").clip(0)
# An HTTP client's span may end at the response's headers, while its server goes on sending.
STREAMS_ON = (
    pl.col("answers_client")
    & (_length > 2 * _length.gather(_client))
    & ~(pl.col("failed") | pl.col("cancelled")).gather(_client)
)


def adoptive_parents(adoptable: Flags, parent: Ints, start: Ints, end: Ints) -> Ints:
    """Move each adoptable node above every ancestor that it outlives, unless that is the root."""
    lasts_until = end + (end - start) // SLACK_DIVISOR
    result = parent.copy()
    node = np.flatnonzero(adoptable & (parent >= 0))
    above, home = parent[node], parent[node]
    for _ in range(_MOST_LEVELS):
        outlived = end[node] > lasts_until[above]
        home = np.where(outlived, parent[above], home)
        above = parent[above]
        arrived = above < 0
        housed = arrived & (home >= 0)
        result[node[housed]] = home[housed]
        node, above, home = node[~arrived], above[~arrived], home[~arrived]
        if not node.size:
            break
    return result


def enclosing_spans(nodes: pl.DataFrame, parent: Ints) -> Ints:
    """Move a span from beside a chain into the step of it that was running, if only one was.

    LangChain's tracers never make their spans current, so what a step calls hangs beside the chain.
    """
    in_chain = nodes["never_current"].fill_null(False).to_numpy()
    if not in_chain.any():
        return parent
    movable = nodes["transport"].is_null().to_numpy()
    spans = nodes.select(
        *("node", "parent", "start_ns", "end_ns"),
        is_step=pl.Series(in_chain),
        around=np.where(in_chain, trees.nearest(parent, ~in_chain), parent),
    ).filter((in_chain | movable) & (parent >= 0))
    is_step = pl.col("is_step")
    pairs = (is_step.sum().cast(pl.Int64) * (~is_step).sum()).over("around")
    spans = spans.filter(pairs <= _MOST_PAIRS)
    homes = (
        spans.filter(~is_step)
        .join(spans.filter(is_step), on="around", suffix="_step")
        .filter(pl.col("start_ns_step") <= pl.col("start_ns"))
        .filter(pl.col("end_ns") <= pl.col("end_ns_step"))
    )
    outer = homes.select("node", node_step="parent_step")
    homes = homes.join(outer, on=["node", "node_step"], how="anti")
    homes = homes.filter(pl.col("node").is_unique())
    placed = parent.copy()
    placed[homes["node"].to_numpy()] = homes["node_step"].to_numpy()
    return placed

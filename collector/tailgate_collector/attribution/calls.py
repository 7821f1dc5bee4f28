"""Lists each request's model calls and tool calls, in the order in which they began."""

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.model_calls import ModelCalls
from tailgate_collector.attribution.outcomes import STATUS
from tailgate_collector.attribution.trees import Ints
from tailgate_collector.conventions import describe_tools
from tailgate_sql.store import lists


def with_calls(
    requests: pl.DataFrame, nodes: pl.DataFrame, model: ModelCalls, paused_ns: Ints
) -> pl.DataFrame:
    """Add the list `calls`, and the count `tool_calls`."""
    calls = _model_calls(nodes, model)
    if nodes["tool"].any():
        calls = pl.concat([calls, _tool_calls(nodes)], how="diagonal")
    place = np.full(len(nodes), -1)
    place[requests["root"]] = np.arange(len(requests))
    request = place[calls["root"].to_numpy()]
    order = np.lexsort([*(calls[key] for key in ("node", "is_tool", "start_ns")), request])
    order = order[request[order] >= 0]
    calls, request = calls[order], request[order]

    is_tool = calls["is_tool"].to_numpy()
    lengths = np.bincount(request, minlength=len(requests))
    tools = np.bincount(request[is_tool], minlength=len(requests))
    earlier_turns = np.cumsum(lengths - tools) - (lengths - tools)
    spans = nodes.select("span_id", "cancelled", "failed", "unfinished")[calls["node"]]
    listed = calls.hstack(spans).select(
        *("span_id", "is_tool", "name", *model.holds_tokens, "ttft_ns", "repeated"),
        turn=pl.Series(np.cumsum(~is_tool) - earlier_turns[request]),
        offset_ns=pl.col("start_ns") - requests["start_ns"].gather(request),
        duration_ns=pl.col("end_ns") - pl.col("start_ns") - pl.Series(paused_ns[calls["node"]]),
        status=STATUS,
    )
    return requests.with_columns(calls=lists(listed.to_struct(), lengths), tool_calls=tools)


def _model_calls(nodes: pl.DataFrame, model: ModelCalls) -> pl.DataFrame:
    owner, count = _token_owners(model), len(model.summaries)

    def tokens(column: str) -> pl.Series:
        counted = model.holds_tokens[column] & (owner >= 0)
        values = nodes[column].filter(counted).to_numpy()
        totals = pl.Series(column, np.bincount(owner[counted], values, count)).cast(pl.Int64)
        return totals.set(pl.Series(np.bincount(owner[counted], minlength=count) == 0), None)

    return model.summaries.select(
        "root",
        *map(tokens, model.holds_tokens),
        node="own_node",
        start_ns="own_start_ns",
        end_ns="own_end_ns",
        name="model",
        ttft_ns=(pl.col("first_token_ns") - pl.col("own_start_ns")).clip(0),
        is_tool=False,
        repeated=pl.lit(None, pl.Boolean),
    )


def _token_owners(model: ModelCalls) -> Ints:
    """For each node, the row of the call whose tokens it would hold, or -1."""
    parent, call = model.identity.parent, model.summaries["call"].to_numpy()
    row = np.full(len(parent) + 1, -1)  # the last entry stands for no call
    row[call[call >= 0]] = np.flatnonzero(call >= 0)
    owner: Ints = row[model.identity.call]
    if not any((holds & (owner < 0)).any() for holds in model.holds_tokens.values()):
        return owner
    # Counts on a span that is no call are those of the only call near it, if there is just one.
    own = np.full(len(parent), -1)
    own[model.summaries["own_node"]] = np.arange(len(call))
    calls_within = trees.subtree_sums(parent, (own >= 0).astype(np.int64))
    only = np.where(calls_within == 1, trees.subtree_sums(parent, np.maximum(own, 0)), -1)
    near = np.append(only, -1)[trees.nearest(parent, calls_within > 0)]
    return np.where(owner >= 0, owner, near)


def _tool_calls(nodes: pl.DataFrame) -> pl.DataFrame:
    columns = ("node", "parent", "root", "start_ns", "end_ns", "scope", "plain_name", "attributes")
    tools = nodes.select(columns).filter(nodes["tool"])
    tools = tools.hstack(describe_tools(tools["attributes"]))
    outer = tools.select(parent="node", outer_name="name", outer_scope="scope", nested=True)
    # Two spans of one call nest directly. So does a tool in another, which has a name of its own.
    is_another = (pl.col("name") != pl.col("outer_name")) & pl.col("scope").eq_missing(
        pl.col("outer_scope")
    )
    is_first = pl.struct("root", "name", "arguments").is_first_distinct()
    return (
        tools.join(outer, on="parent", how="left")
        .filter(pl.col("nested").is_null() | is_another)
        .with_columns(pl.col("name").fill_null(pl.col("plain_name")))
        .sort("start_ns", "node")
        .select(
            *("root", "node", "start_ns", "end_ns", "name"),
            is_tool=True,
            repeated=pl.when(pl.col("arguments").is_not_null()).then(~is_first),
        )
    )

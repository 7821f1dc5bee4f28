"""Decides which spans describe the same model call.

Several instrumentations and an engine may each record a call. Mostly their spans nest. But one
that does not make its span current leaves the others beside it, and they are moved beneath it here.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.tools import calls_around_tools
from tailgate_collector.attribution.trees import Flags, Ints

_TOKENS = ("input_tokens", "output_tokens")
_NO_GENERATION = ["embed", "rerank"]
_MOST_MOVES = 4
_SAME_TIMES = 0.9  # the share of their time that two views of one call have in common
_middle = pl.col("start_ns") + (pl.col("end_ns") - pl.col("start_ns")) // 2
_within_host = _middle.is_between("host_start", "host_end")


@dataclass(frozen=True)
class Identity:
    describes: Flags  # the span describes a call
    parent: Ints  # in the forest where all the spans of a call nest
    call: Ints  # the innermost span of the call that a node is part of, or -1
    shared: Flags  # the span is around several calls, and speaks for the last
    carrier: Ints  # where the critical path will meet the node's phases
    repeated: Flags  # another span has this one's token counts, or they are of no generation
    prefill_only: Flags  # part of a call whose answer another server gave


def identify_calls(nodes: pl.DataFrame, parent: Ints) -> Identity:
    is_call = (nodes["model_call"].fill_null(False) & nodes["work"].is_null()).to_numpy()
    engine = is_call & nodes["engine"].fill_null(False).to_numpy()
    repeated = _only_scores(nodes, parent, is_call & ~engine) & engine if engine.any() else engine
    describes, engine = is_call & ~repeated, engine & ~repeated

    columns = ("node", "root", "start_ns", "end_ns", "scope", "call_id", "model", "resource_id")
    spans = nodes.select(*columns, *_TOKENS).filter(describes)
    # A call that a tool makes is not the call that the tool runs in.
    parent = np.where(calls_around_tools(nodes, parent, describes) >= 0, -1, parent)
    nested, prefills = parent.copy(), np.zeros(len(parent), np.bool_)
    if spans["root"].n_unique() < len(spans):
        _nest_clients(spans.filter(~engine[describes]), nested)
        if engine.any():
            halves = spans.filter((engine & trees.innermost(nested, describes))[describes])
            repeated[_nest_halves(halves, nested)] = True
            prefills[_prefills_for_another(halves.filter(~repeated[halves["node"]]))] = True
            # A client that was moved has neighbours where it is, and where it was.
            for home in [nested.copy(), parent] if (nested != parent).any() else [parent]:
                _nest_engines(spans, nested, home, describes, engine)
    awaited_until = np.where(nodes["lost"].to_numpy(), 0, nodes["end_ns"].to_numpy())
    call, shared = _innermost_calls(nested, describes, awaited_until)
    prefill_only = (call >= 0) & prefills[call] & ~shared
    carrier = _carriers(parent, nested)
    return Identity(describes, nested, call, shared, carrier, repeated, prefill_only)


def _only_scores(nodes: pl.DataFrame, parent: Ints, client: Flags) -> Flags:
    """Engines serve embeddings and reranking with the same span as generation."""
    scoring = pl.any_horizontal(pl.col("work", "stated_step").is_in(_NO_GENERATION))
    scores = nodes.select(scoring.fill_null(False)).to_series().to_numpy() & ~client
    above = trees.nearest_above(parent, scores | client)
    return np.asarray((above >= 0) & scores[above])


def _nest_clients(clients: pl.DataFrame, parent: Ints) -> None:
    """Calls from different instrumentations that ran together, wherever they hang in a request."""
    if clients["scope"].n_unique() < 2:
        return
    calls = _calls_so_far(clients, parent)
    turn = pl.int_range(pl.len()).over("root", *_TOKENS, "scope")
    turns = calls.drop_nulls(_TOKENS).with_columns(turn=turn)
    moved = _chain(turns, parent, "root", *_TOKENS, "turn")
    _nest_uncounted(calls.filter(~pl.col("node").is_in(pl.Series(moved).implode())), parent)


def _calls_so_far(clients: pl.DataFrame, parent: Ints) -> pl.DataFrame:
    """A row for each set of nested spans, by start: its outermost `node`, and its `inner` one."""
    node, describes = clients["node"].to_numpy(), np.zeros(len(parent), np.bool_)
    describes[node] = True
    call, shared = _innermost_calls(parent, describes, np.zeros(len(parent), np.int64))
    depth = trees.fold_ancestors(parent, describes.astype(np.int64), np.add)
    return (
        clients.with_columns(inner=call[node], depth=depth[node])
        .filter(~shared[node])
        .sort("depth")
        .group_by("inner")
        .agg(
            pl.col("node", "root", "start_ns", "scope").first(),
            pl.col("end_ns").max(),
            pl.col("model", *_TOKENS).first(ignore_nulls=True),
        )
        .filter(pl.col("scope").n_unique().over("root") > 1)
        .sort("start_ns", "node")
    )


def _nest_uncounted(calls: pl.DataFrame, parent: Ints) -> None:
    """Where one of two neighbours has no counts, their model and their times must agree."""
    pairs = calls.with_columns(pl.exclude("root").shift(-1).over("root").name.prefix("next_"))
    ends = ("end_ns", "next_end_ns")
    together = pl.min_horizontal(ends) - pl.col("next_start_ns")
    model, next_model = pl.col("model"), pl.col("next_model")
    same_model = model.str.contains(next_model, literal=True) | next_model.str.contains(
        model, literal=True
    )
    pairs = pairs.filter(
        pl.col("scope") != pl.col("next_scope"),
        pl.col("output_tokens").is_null() | pl.col("next_output_tokens").is_null(),
        together >= _SAME_TIMES * (pl.max_horizontal(ends) - pl.col("start_ns")),
        same_model,
    ).filter(~pl.col("node").is_in(pl.col("next_node").implode()))
    first_is_host = (pairs["end_ns"] >= pairs["next_end_ns"]).to_numpy()
    moved = np.where(first_is_host, pairs["next_node"], pairs["node"])
    parent[moved] = np.where(first_is_host, pairs["inner"], pairs["next_inner"])


def _prefills_for_another(engines: pl.DataFrame) -> Ints:
    """A proxy asks one server for a single token, then another for the whole answer."""

    def of_next(column: str) -> pl.Expr:
        return pl.col(column).shift(-1).over("root", "input_tokens")

    return (
        engines.drop_nulls("input_tokens")
        .sort("start_ns", "node")
        .filter(
            pl.col("output_tokens") <= 1,
            of_next("resource_id") != pl.col("resource_id"),
            of_next("start_ns") >= _middle,
        )["node"]
        .to_numpy()
    )


def _nest_halves(engines: pl.DataFrame, parent: Ints) -> Ints:
    """A server that only prefills goes beneath the one that decodes."""
    return _chain(
        engines.drop_nulls("call_id").with_columns(inner="node"), parent, "root", "call_id"
    )


def _chain(spans: pl.DataFrame, parent: Ints, *alike: str) -> Ints:
    """Among spans that are alike, move each beneath the next to end. Returns those moved."""
    hosts = {"host": "inner", "host_start": "start_ns", "host_end": "end_ns"}
    moves = (
        spans.sort("end_ns", "node")
        .with_columns(pl.col(old).shift(-1).over(alike).alias(new) for new, old in hosts.items())
        .filter(_within_host)
    )
    moved: Ints = moves["node"].to_numpy()
    parent[moved] = moves["host"].to_numpy()
    return moved


def _nest_engines(
    spans: pl.DataFrame, parent: Ints, home: Ints, describes: Flags, engine: Flags
) -> None:
    """Give each client that has no engine the one that ran beside it."""
    node = spans["node"].to_numpy()
    alone = trees.innermost(parent, describes) & ~engine & (home >= 0)
    if not alone.any():
        return
    is_meeting = np.zeros(len(parent), np.bool_)
    is_meeting[home[alone]] = True
    # An engine inside a client that has no other call within already has its client.
    meeting = trees.nearest_above(parent, is_meeting | describes)
    engines = spans.with_columns(meeting=meeting[node], middle=_middle).filter(engine[node])
    clients = spans.select(
        *_TOKENS,
        host="node",
        host_start="start_ns",
        host_end="end_ns",
        host_tokens="output_tokens",
        meeting=home[node],
    ).filter(alone[node])
    for keys in (["meeting", *_TOKENS], ["meeting"]):
        pairs = _pairs(engines.sort("middle", "node"), clients.sort("host_start", "host"), keys)
        parent[pairs["node"].to_numpy()] = pairs["host"].to_numpy()
        engines = engines.join(pairs, on="node", how="anti")
        clients = clients.join(pairs, on="host", how="anti")


def _pairs(engines: pl.DataFrame, clients: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """One to one: in turn where that fits, else with the client that began last."""
    turn = pl.int_range(pl.len()).over(keys).alias("turn")
    in_turn = (
        engines.sort("start_ns", "node")
        .with_columns(turn)
        .join(clients.with_columns(turn), on=[*keys, "turn"], maintain_order="left")
    )
    latest = engines.join_asof(
        clients, left_on="middle", right_on="host_start", by=keys, check_sortedness=False
    )
    fits = (
        _within_host,
        pl.col("end_ns") - pl.col("start_ns") <= (pl.col("host_end") - pl.col("host_start")) * 1.01,
        (pl.col("output_tokens") == pl.col("host_tokens")).fill_null(True),
    )
    return (
        pl.concat(found.filter(*fits).select("node", "host") for found in (in_turn, latest))
        .filter(pl.col("node").is_first_distinct())
        .filter(pl.col("host").is_first_distinct())
    )


def _innermost_calls(parent: Ints, describes: Flags, end: Ints) -> tuple[Ints, Flags]:
    """Each node's call, and which spans are around more than one."""
    inner = np.flatnonzero(trees.innermost(parent, describes))
    inner = inner[np.argsort(end[inner], kind="stable")]
    first, last = np.full(len(parent), len(inner)), np.full(len(parent), -1)
    first[inner] = last[inner] = np.arange(len(inner))
    up = trees.nearest_above(parent, describes)
    live = np.flatnonzero(describes & (up >= 0))
    while live.size:
        np.minimum.at(first, up[live], first[live])
        np.maximum.at(last, up[live], last[live])
        up[live] = up[up[live]]
        live = live[up[live] >= 0]
    own = trees.nearest(parent, describes)
    return np.where(own >= 0, np.append(inner, -1)[last[own]], -1), first < last


def _carriers(parent: Ints, nested: Ints) -> Ints:
    """A span that was moved is hidden from the critical path by its host, which ends later."""
    carrier, moved = np.arange(len(parent)), nested != parent
    if moved.any():
        above = trees.nearest(nested, moved)
        host = np.where(above >= 0, nested[above], carrier)
        for _ in range(_MOST_MOVES):
            carrier = host[carrier]
    return carrier

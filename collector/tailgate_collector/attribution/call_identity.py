"""Decides which spans describe the same model call.

Several instrumentations and an engine may each record a call. Mostly their spans nest. But one
that does not make its span current leaves the others beside it, and they are moved beneath it here.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Flags, Ints

_TOKENS = ("input_tokens", "output_tokens")
_NO_GENERATION = ["embed", "rerank"]
_MOST_MOVES = 4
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


def identify_calls(nodes: pl.DataFrame, parent: Ints) -> Identity:
    is_call = (nodes["model_call"].fill_null(False) & nodes["work"].is_null()).to_numpy()
    engine = is_call & nodes["engine"].fill_null(False).to_numpy()
    repeated = _only_scores(nodes, parent, is_call & ~engine) & engine if engine.any() else engine
    describes, engine = is_call & ~repeated, engine & ~repeated

    columns = ("node", "root", "start_ns", "end_ns", "scope", "call_id", *_TOKENS)
    spans = nodes.select(columns).filter(describes)
    nested = parent.copy()
    if spans["root"].n_unique() < len(spans):
        _nest_clients(spans.filter(~engine[describes]), nested)
        if engine.any():
            halves = spans.filter((engine & trees.innermost(nested, describes))[describes])
            repeated[_nest_halves(halves, nested)] = True
            # A client that was moved has neighbours where it is, and where it was.
            for home in [nested.copy(), parent] if (nested != parent).any() else [parent]:
                _nest_engines(spans, nested, home, describes, engine)
    awaited_until = np.where(nodes["lost"].to_numpy(), 0, nodes["end_ns"].to_numpy())
    call, shared = _innermost_calls(nested, describes, awaited_until)
    return Identity(describes, nested, call, shared, _carriers(parent, nested), repeated)


def _only_scores(nodes: pl.DataFrame, parent: Ints, client: Flags) -> Flags:
    """Engines serve embeddings and reranking with the same span as generation."""
    scoring = pl.any_horizontal(pl.col("work", "stated_step").is_in(_NO_GENERATION))
    scores = nodes.select(scoring.fill_null(False)).to_series().to_numpy() & ~client
    above = trees.nearest_above(parent, scores | client)
    return np.asarray((above >= 0) & scores[above])


def _nest_clients(clients: pl.DataFrame, parent: Ints) -> None:
    """Siblings from different instrumentations that ran together and count the same tokens."""
    if clients["scope"].n_unique() > 1:
        alike = ("parent", *_TOKENS)
        turns = (
            clients.with_columns(parent=parent[clients["node"].to_numpy()])
            .filter(pl.col("parent") >= 0)
            .drop_nulls(_TOKENS)
            .sort("start_ns", "node")
            .with_columns(turn=pl.int_range(pl.len()).over(*alike, "scope"))
        )
        _chain(turns, parent, *alike, "turn")


def _nest_halves(engines: pl.DataFrame, parent: Ints) -> Ints:
    """A server that only prefills goes beneath the one that decodes."""
    return _chain(engines.drop_nulls("call_id"), parent, "root", "call_id")


def _chain(spans: pl.DataFrame, parent: Ints, *alike: str) -> Ints:
    """Among spans that are alike, move each beneath the next to end. Returns those moved."""
    hosts = {"host": "node", "host_start": "start_ns", "host_end": "end_ns"}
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

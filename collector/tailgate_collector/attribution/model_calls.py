"""Finds the model calls in a forest, and the phases that their best source reports."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate.attributes import TOKEN_COUNTS
from tailgate_collector.attribution import trees
from tailgate_collector.attribution.call_identity import Identity, identify_calls
from tailgate_collector.attribution.steps import OUTSIDE_ENGINE
from tailgate_collector.attribution.tools import without_tool_time
from tailgate_collector.attribution.trees import Flags, Ints

# Sources of timings, from worst to best.
_NO_END, _FIRST_CHUNK, _CLIENT, _ENGINE_TOKEN, _RESPONSE, _ENGINE, _PHASE_SPANS = range(1, 8)
_SOURCES = {
    _NO_END: "client",
    _FIRST_CHUNK: "client",
    _CLIENT: "client",
    _ENGINE_TOKEN: "client",  # no queue is told apart, so prefill is as much an estimate
    _RESPONSE: "response",
    _ENGINE: "engine",
    _PHASE_SPANS: "spans",
}
_ENOUGH_TOKENS = 10  # for their mean gap to say how fast the model is
_REPORTED = ("load_ms", "queue_ms", "prefill_ms", "decode_ms")
_first_token = pl.coalesce("call_first_token_ms", "first_chunk_ms")


@dataclass(frozen=True)
class ModelCalls:
    summaries: pl.DataFrame  # a row for each call
    phases: pl.DataFrame  # node, step, start_ns, end_ns, source, counted
    identity: Identity
    around_engine: Flags  # call spans whose own time lies outside the engine span within
    holds_tokens: dict[str, Flags]  # for each kind of token, the nodes whose counts are summed


def find_model_calls(nodes: pl.DataFrame, parent: Ints) -> ModelCalls:
    identity = identify_calls(nodes, parent)
    sources = _rank_sources(nodes, identity)
    best = np.zeros(len(parent), np.bool_)
    best[sources.filter(pl.col("rank") == pl.col("best"), pl.col("rank") > 0)["node"]] = True
    chosen = trees.innermost(identity.parent, best)[sources["node"].to_numpy()]
    timed = sources.filter(pl.lit(pl.Series(chosen)), pl.col("rank") < _PHASE_SPANS)
    phases = _phases(_after_inner_steps(timed, nodes, parent))
    phases = without_tool_time(phases, nodes, parent, identity.describes)
    summaries = _summaries(sources.filter(~identity.prefill_only[sources["node"]]), phases)
    if nodes["phase"].count():
        phases = pl.concat([phases, _stages(nodes, parent, identity)])
    phases = phases.with_columns(node=identity.carrier[phases["node"].to_numpy()])
    around_engine = np.zeros(len(parent), np.bool_)
    has_engine = (pl.col("best") >= _ENGINE) | (pl.col("best") == _ENGINE_TOKEN)
    around_engine[sources.filter(has_engine, ~pl.col("engine"), "model_call")["node"]] = True
    return ModelCalls(summaries, phases, identity, around_engine, _holders(nodes, identity))


def _holders(nodes: pl.DataFrame, identity: Identity) -> dict[str, Flags]:
    """Wrappers and agents repeat the counts of the calls inside them."""
    generates = nodes["work"].is_null().to_numpy() & ~identity.repeated & ~identity.prefill_only
    return {
        column: trees.innermost(identity.parent, nodes[column].is_not_null().to_numpy() & generates)
        for column in TOKEN_COUNTS
    }


def _stages(nodes: pl.DataFrame, parent: Ints, identity: Identity) -> pl.DataFrame:
    """An engine's stage spans as phases of its request, since its threads hide each other."""
    owner = trees.nearest_above(parent, identity.describes)
    return nodes.select(
        node=pl.Series(owner),
        step=pl.when(pl.col("phase").is_not_null()).then("stated_step"),
        start_ns="start_ns",
        end_ns="end_ns",
        source=pl.lit(_SOURCES[_PHASE_SPANS]),
        counted=False,
    ).filter(pl.col("node") >= 0, pl.col("step").is_not_null())


def _rank_sources(nodes: pl.DataFrame, identity: Identity) -> pl.DataFrame:
    """Spans that say something about a call. Bare prefill and decode spans join by parent."""
    is_phase = nodes["stated_step"].is_in(["prefill", "decode"]).fill_null(False)
    node = np.flatnonzero(identity.describes & ~identity.repeated | is_phase.to_numpy())
    reported = pl.any_horizontal(pl.col("prefill_ms", "decode_ms").is_not_null())
    rank = (
        pl.when(pl.col("stated_step").is_in(["prefill", "decode"]))
        .then(_PHASE_SPANS)
        .when("shared")
        .then(0)
        .when(reported & pl.col("engine"))
        .then(_ENGINE)
        .when(reported)
        .then(_RESPONSE)
        .when(pl.col("engine") & pl.col("call_first_token_ms").is_not_null())
        .then(_ENGINE_TOKEN)
        .when(pl.coalesce("call_first_token_ms", "first_reasoning_ms").is_not_null())
        .then(_CLIENT)
        .when(pl.col("chunk_after_end_ms").is_not_null())
        .then(_NO_END)
        .when(pl.col("first_chunk_ms").is_not_null())
        .then(_FIRST_CHUNK)
        .otherwise(0)
    )
    return (
        nodes[node]
        .lazy()
        .with_columns(
            pl.col("engine").fill_null(False),
            model_call=pl.Series(identity.describes[node]),
            shared=pl.Series(identity.shared[node]),
            call=pl.Series(identity.call[node]),
        )
        .with_columns(
            pl.when(~pl.col("shared")).then("output_tokens"),
            rank=rank,
            call=pl.when(pl.col("call") >= 0).then("call").otherwise(-2 - pl.col("parent")),
        )
        .with_columns(best=pl.col("rank").max().over("call"))
        .collect()
    )


def _after_inner_steps(timed: pl.DataFrame, nodes: pl.DataFrame, parent: Ints) -> pl.DataFrame:
    """A named step that ended inside the call before any output was not part of its phases."""
    inner = nodes.select("stated_step", node="parent", inner_end="end_ns").filter(
        pl.Series(np.isin(parent, timed["node"].to_numpy())), pl.col("stated_step").is_not_null()
    )
    ended_ms = (pl.col("inner_end") - pl.col("start_ns")) / 1e6
    waits = (
        inner.join(timed, on="node")
        .filter(ended_ms < pl.coalesce("first_reasoning_ms", _first_token))
        .group_by("node")
        .agg(waited_ms=ended_ms.max())
    )
    return timed.join(waits, on="node", how="left", maintain_order="left").with_columns(
        sent_ms=pl.max_horizontal("sent_ms", "waited_ms", 0.0)
    )


def _phases(timed: pl.DataFrame) -> pl.DataFrame:
    """Lay each call's phases on its span, pinned to the first output where that was seen."""

    def ms(value: pl.Expr) -> np.ndarray:
        return timed.select(value.cast(pl.Float64)).to_series().to_numpy()

    rank = timed["rank"].to_numpy()
    length = ms((pl.col("end_ns") - pl.col("start_ns")) / 1e6)
    sent, visible = np.minimum(ms(pl.col("sent_ms")), length), ms(_first_token)
    reasoning, last = ms(pl.col("first_reasoning_ms")), ms(pl.col("last_token_ms"))
    output = np.fmin(reasoning, visible)
    load, queue, prefill, decode = (ms(pl.col(name).fill_null(0)) for name in _REPORTED)

    reported = rank >= _RESPONSE
    lead = load + queue + prefill
    began = np.maximum(np.fmin(output - lead, length - lead - decode), sent)
    decoding = np.where(reported, began + lead, np.maximum(output, sent))
    prefilling = np.where(reported, decoding - prefill, sent)
    finished = np.where(reported, decoding + decode, np.where(np.isnan(last), length, last))
    answering = np.where(np.isnan(reasoning), decoding, np.fmin(visible, finished))
    answering = np.maximum(answering, decoding)
    outside = rank == _RESPONSE
    decodes = np.where(reported, decode > 0, ~np.isnan(visible) & (rank != _NO_END))
    parts = [
        (OUTSIDE_ENGINE, outside, sent, began),
        ("model_load", load > 0, began, began + load),
        ("queue", ~np.isnan(ms(pl.col("queue_ms"))), began + load, began + load + queue),
        ("prefill", ~reported | (prefill > 0), prefilling, decoding),
        ("reasoning", ~np.isnan(reasoning), decoding, answering),
        ("decode", decodes, answering, finished),
        (OUTSIDE_ENGINE, outside, finished, length),
    ]  # fmt: skip
    steps, present, first, final = (np.array(column) for column in zip(*parts, strict=True))
    part, row = np.nonzero(present)
    origin: Ints = timed["start_ns"].to_numpy()[row]

    def instants(offsets_ms: np.ndarray) -> Ints:
        offsets: Ints = np.round(np.clip(offsets_ms, 0, length[row]) * 1e6).astype(np.int64)
        return offsets + origin

    start = instants(first[part, row])
    return pl.DataFrame(
        {
            "node": timed["node"].gather(row),
            "step": pl.Series(steps.tolist()).gather(part),
            "start_ns": start,
            "end_ns": np.maximum(instants(final[part, row]), start),
            "source": timed["rank"].replace_strict(_SOURCES, return_dtype=pl.String).gather(row),
            "counted": part < len(parts) - 1,  # the two ends of the remainder are one call
        }
    )


def _opens_empty() -> pl.Expr:
    """A model cannot read its prompt and make a token in half the time that a later token takes."""
    chunk, tokens = pl.col("first_chunk_ms"), pl.col("output_tokens")
    too_soon = (tokens >= _ENOUGH_TOKENS) & (chunk < pl.col("decode_ns") / 1e6 / tokens / 2)
    return (chunk.is_not_null() & (pl.col("opens_empty") | too_soon)).fill_null(False)


def _summaries(sources: pl.DataFrame, phases: pl.DataFrame) -> pl.DataFrame:
    length = pl.col("end_ns") - pl.col("start_ns")
    decoding = (
        phases.lazy()
        .filter(pl.col("step").is_in(["reasoning", "decode"]))
        .group_by("node")
        .agg(decode_ns=length.sum())
    )
    is_decode = pl.col("stated_step") == "decode"
    own = pl.when(~pl.col("shared")).then(pl.col("node", "start_ns", "end_ns"))

    def moment(offset: str) -> pl.Expr:
        within = pl.min_horizontal(pl.col(offset) * 1e6, length).round().cast(pl.Int64)
        return pl.when(pl.col(offset).is_not_null()).then(pl.col("start_ns") + within)

    def outermost(column: str) -> pl.Expr:
        return pl.col(column).first(ignore_nulls=True)

    return (
        sources.lazy()
        .join(decoding, on="node", how="left")
        .with_columns(
            own.name.prefix("own_"),
            seen_ns=pl.when(~pl.col("engine")).then(moment("call_first_token_ms")),
            made_ns=pl.when("engine").then(moment("call_first_token_ms")),
            chunk_ns=moment("first_chunk_ms"),
            opens_empty=_opens_empty(),
            decode_ns=pl.when(is_decode).then(length).otherwise("decode_ns"),
            decode_start=pl.when(is_decode).then("start_ns"),
            is_call=pl.col("model_call") | (pl.col("stated_step") == "prefill"),
        )
        .sort("start_ns", "node")
        .group_by("call")
        .agg(
            *map(outermost, ["root", "model", "time_per_token_ms", "seen_ns", "made_ns", "best"]),
            *map(outermost, ["own_node", "own_start_ns"]),
            pl.col("own_end_ns").max(),
            pl.col("chunk_ns").max(),  # some instrumentations skip an empty opening
            pl.col("opens_empty").sort_by("chunk_ns").last(),
            pl.col("end_ns", "longest_gap_ms", "decode_start", "streaming").max(),
            pl.col("decode_ns", "output_tokens").last(ignore_nulls=True),
            pl.col("is_call", "lost", "call_first_token_is_byte").any(),
        )
        .filter("is_call")
        .with_columns(
            first_token_ns=pl.when(pl.col("streaming").fill_null(True)).then(
                # A first chunk from before the engine had a token was an empty one.
                pl.coalesce("seen_ns", pl.max_horizontal("chunk_ns", "made_ns"), "decode_start")
            ),
            opens_empty=pl.col("opens_empty") & pl.coalesce("seen_ns", "made_ns").is_null(),
            phase_source=pl.col("best").replace_strict(_SOURCES, default=None),
        )
        .collect()
    )

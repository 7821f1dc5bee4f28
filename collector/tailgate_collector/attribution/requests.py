"""Describes each request: its action, dimensions, tokens and first-token time."""

import numpy as np
import polars as pl

from tailgate.attributes import TOKEN_COUNTS
from tailgate_collector.attribution import load_runs, names
from tailgate_collector.attribution.model_calls import ModelCalls
from tailgate_collector.attribution.outcomes import STATUS
from tailgate_collector.attribution.scores import request_scores
from tailgate_collector.attribution.weights import carried_weight
from tailgate_collector.span_table import TRACE

_SPAN_LABELS = ("span_release", "span_environment", "session_id")
_ONLY_A_METHOD = r"^(HTTP |HTTP$)?(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|TRACE|QUERY)?$"
_PASSED_ON_NS = 100_000_000  # a server that sends later than this did not send that chunk


def describe_requests(nodes: pl.DataFrame, calls: ModelCalls) -> pl.DataFrame:
    """One row for each request, in the order of their root nodes."""
    roots = nodes.filter("is_request").drop(
        *TOKEN_COUNTS, "model", "time_per_token_ms", "longest_gap_ms", "cache_hit", "queue_depth"
    )
    duration = pl.col("end_ns") - pl.col("start_ns")
    gave_up_waiting = (STATUS != "ok") & (pl.col("streaming") | pl.col("call_streaming"))
    sent = (pl.col("first_token_ms") * 1e6).round().cast(pl.Int64)
    made = pl.col("first_token_ns") - pl.col("start_ns")
    # A first byte may be an empty opening, but no text can have left before the model made it.
    sent_is_text = sent.is_not_null() & ~pl.col("first_token_is_byte").fill_null(False)
    ttft = pl.coalesce(
        pl.when(sent_is_text).then(sent).otherwise(pl.max_horizontal(sent, made)),
        pl.when(gave_up_waiting).then(duration),
    )
    is_byte = pl.when(made.is_null()).then(sent.is_not_null()).otherwise("made_is_byte")
    totals = _totals(nodes, calls, roots["node"])
    labels = {name: _first_label(nodes, name, roots["node"]) for name in _SPAN_LABELS}
    if roots["load_run"].count():  # a load generator takes the release of whoever answered
        answered = _first_label(nodes, "release", roots["node"])
        labels["release"] = answered.zip_with(roots["load_run"].is_not_null(), roots["release"])
    labels["load_run"] = load_runs.run_labels(nodes)
    return (
        roots.with_columns(
            action=_action_names(roots), scores=request_scores(nodes, roots), **totals, **labels
        )
        .lazy()
        .join(
            _passed_on(_last_calls(calls.summaries), nodes),
            on="root",
            how="left",
            maintain_order="left",
        )
        .select(
            "root",
            *TRACE,
            "span_id",
            "action",
            "service",
            pl.coalesce("release_label", "release", "span_release").alias("release"),
            pl.coalesce("environment", "span_environment").alias("environment"),
            "region",
            "start_ns",
            duration.alias("duration_ns"),
            ttft.clip(0, duration).alias("ttft_ns"),
            (~sent_is_text & is_byte.fill_null(False)).alias("ttft_is_first_byte"),
            "time_per_token_ms",
            "longest_gap_ms",
            *TOKEN_COUNTS,
            "model",
            pl.col("model_calls").fill_null(0),
            "phase_source",
            pl.col("cold_start").fill_null(False),
            "cache_hit",
            "queue_depth",
            STATUS.alias("status"),
            "rejected",
            "session_id",
            "resource_id",
            carried_weight().alias("weight"),
            "simulated",
            "load_run",
            "scores",
            pl.col("escalated").fill_null(False),
            "attributes",
        )
        .collect()
    )


def counted_in_sessions(requests: pl.DataFrame, spans: int) -> pl.DataFrame:
    """Add `in_session_totals`: false where a request around it has its figures already."""
    is_outermost = pl.col("root") < spans  # later nodes are the copies of nested actions
    if requests.select(is_outermost.all()).item():
        return requests.with_columns(in_session_totals=True)
    has_outer = is_outermost.any().over(*TRACE, "session_id")
    return requests.with_columns(in_session_totals=is_outermost | ~has_outer)


def _action_names(roots: pl.DataFrame) -> pl.Series:
    routed = pl.when(pl.col("name").str.contains(_ONLY_A_METHOD)).then(
        pl.concat_str("name", "route", separator=" ")
    )
    chosen = names.without_sure_ids(roots["action"])
    return roots.select(pl.coalesce(pl.lit(chosen), routed, "plain_name")).to_series()


def _first_label(nodes: pl.DataFrame, column: str, roots: pl.Series) -> pl.Series:
    """The root's own, else that of the earliest span below it that has one."""
    own = nodes[column].gather(roots)
    if not nodes[column].count():
        return own
    first = nodes.select("root", column).drop_nulls().unique("root", keep="first")
    return own.fill_null(roots.replace_strict(first["root"], first[column], default=None))


def _totals(nodes: pl.DataFrame, calls: ModelCalls, roots: pl.Series) -> dict[str, pl.Series]:
    """Figures gathered from all of a request's spans; null where no span has one."""
    root, wanted = nodes["root"].to_numpy(), roots.to_numpy()

    def gather(column: str, counted: np.ndarray, combine: np.ufunc, start: int = 0) -> pl.Series:
        totals, seen = np.full(len(root), start), np.zeros(len(root), np.bool_)
        values = nodes[column].filter(counted).cast(pl.Int64).to_numpy()
        combine.at(totals, root[counted], values)
        seen[root[counted]] = True
        return pl.Series(totals[wanted]).set(pl.Series(~seen[wanted]), None)

    def known(column: str) -> np.ndarray:
        return nodes[column].is_not_null().to_numpy()

    totals = {name: gather(name, holds, np.add) for name, holds in calls.holds_tokens.items()}
    return totals | {
        "cache_hit": gather("cache_hit", known("cache_hit"), np.minimum, 1).cast(pl.Boolean),
        "escalated": gather("escalated", known("escalated"), np.maximum).cast(pl.Boolean),
        "queue_depth": gather("queue_depth", known("queue_depth"), np.maximum),
    }


def _last_calls(calls: pl.DataFrame) -> pl.LazyFrame:
    later_tokens = pl.col("output_tokens") - 1
    per_token = pl.when(later_tokens > 0).then(pl.col("decode_ns") / 1e6 / later_tokens)
    return (
        calls.lazy()
        .with_columns(pl.col("time_per_token_ms").fill_null(per_token))
        .sort(~pl.col("lost"), "end_ns", "call")  # nobody saw the answer of a race's loser
        .group_by("root")
        .agg(
            pl.col("first_token_ns", "opens_empty").last(),
            pl.col("model", "time_per_token_ms", "phase_source").last(ignore_nulls=True),
            pl.col("longest_gap_ms").filter(~pl.col("lost")).max(),
            made_is_byte=pl.col("call_first_token_is_byte").last(),
            call_streaming=pl.col("streaming").last(),
            model_calls=pl.len(),
        )
    )


def _passed_on(last_calls: pl.LazyFrame, nodes: pl.DataFrame) -> pl.LazyFrame:
    """A call's first chunk may be empty, and the user saw nothing until the server next sent."""
    sends = nodes.lazy().filter("sends_body", pl.col("parent") == pl.col("root"))
    next_sends = (
        sends.select("root", sent_ns="start_ns")
        .join(last_calls, on="root")
        .filter(pl.col("sent_ns") >= pl.col("first_token_ns"))
        .group_by("root")
        .agg(pl.col("sent_ns").min())
    )
    held_back = (pl.col("sent_ns") - pl.col("first_token_ns") > _PASSED_ON_NS).fill_null(False)
    return last_calls.join(next_sends, on="root", how="left").with_columns(
        first_token_ns=pl.coalesce("sent_ns", "first_token_ns"),
        made_is_byte=pl.col("made_is_byte") | pl.col("opens_empty") & ~held_back,
    )

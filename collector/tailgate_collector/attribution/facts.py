"""Runs the stages of attribution in order, and shapes their results into the store's tables."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from tailgate.attributes import TOKEN_COUNTS
from tailgate_budgets import Rule
from tailgate_collector.attribution import forest, names, steps, trees, waits
from tailgate_collector.attribution.adoption import STREAMS_ON, adoptive_parents, enclosing_spans
from tailgate_collector.attribution.call_identity import Identity
from tailgate_collector.attribution.calls import with_calls
from tailgate_collector.attribution.critical_path import CriticalPath, Nodes, Segments, trace_path
from tailgate_collector.attribution.listeners import likely_listeners
from tailgate_collector.attribution.model_calls import find_model_calls
from tailgate_collector.attribution.outcomes import OUTCOMES
from tailgate_collector.attribution.requests import counted_in_sessions, describe_requests
from tailgate_collector.attribution.rules import with_rules
from tailgate_collector.attribution.skew import clock_shifts
from tailgate_collector.attribution.step_times import step_times
from tailgate_collector.attribution.tools import tools_into_calls
from tailgate_collector.attribution.weights import with_policy_weights
from tailgate_collector.conventions import describe_resources, with_signals
from tailgate_collector.span_table import SCHEMA, TRACE, Kind
from tailgate_sql.schema import pooling
from tailgate_sql.store import Facts, lists

_NEVER = np.iinfo(np.int64).max


def attribute(
    spans: pl.DataFrame,
    rules: Sequence[Rule] = (),
    *,
    complete: bool = False,
    renamed: Mapping[pooling.Kind, Mapping[str, str]] | None = None,
) -> Facts:
    """`spans` holds at least one span, each once, and every known span of their traces.

    If they are `complete`, a parent that is absent is taken never to come. `renamed` gives some
    actions and steps other names.
    """
    resources = describe_resources(spans["resource"])
    spans = _own_signals(with_signals(_in_canonical_order(spans))).join(
        resources, on="resource", how="left", maintain_order="left"
    )
    spans = with_rules(spans, rules)
    spans = spans.with_columns(
        steps.stated_steps(spans),
        plain_name=names.without_ids(spans["name"]),
        marked=pl.col("step").is_not_null(),
        **OUTCOMES,
    )
    nodes = _nodes(spans, complete)
    parent = tools_into_calls(nodes)
    model = find_model_calls(nodes, parent)
    # A client's second span of a call goes inside the first, so that a what-if changes both.
    is_client = nodes["engine"].is_null().to_numpy() & (model.identity.parent >= 0)
    placed = enclosing_spans(nodes, np.where(is_client, model.identity.parent, parent))
    nodes = nodes.with_columns(
        steps.assign_steps(
            nodes, placed, nodes["answers_client"].to_numpy(), model.around_engine, model.identity
        )
    )
    requests = with_policy_weights(describe_requests(nodes, model), nodes, rules)
    if renamed:
        nodes = nodes.with_columns(pl.col("step").replace(renamed["step"]))
        requests = requests.with_columns(pl.col("action").replace(renamed["action"]))
    derived = pl.concat([model.phases, waits.queue_phases(nodes)])
    timed = _timed(_with_phases(nodes, derived, placed), requests)
    own, phases = timed.head(len(spans)), timed.slice(len(nodes))
    paused = waits.paused_times(timed)
    requests = with_calls(requests, nodes, model, paused)
    timed, requests = waits.without_pauses(timed, requests, paused)
    return Facts(
        spans=_span_facts(spans, nodes, own, phases, model.identity),
        phases=_phase_facts(spans, phases, derived["source"]),
        requests=counted_in_sessions(requests, len(spans)).drop("root"),
        steps=_step_facts(timed, requests),
        resources=resources.select("resource_id", "service", "resource"),
        declared_budgets=_declared_budgets(nodes, requests),
    )


def _in_canonical_order(spans: pl.DataFrame) -> pl.DataFrame:
    """Ties are broken by row, so the order of rows must not depend on the order of arrival."""
    return spans.sort(pl.col("start_ns").min().over(TRACE), *TRACE, "start_ns", "span_id")


def _own_signals(spans: pl.DataFrame) -> pl.DataFrame:
    """A span that describes its child is no call itself, though the tokens are its request's."""
    if not spans["describes_child"].any():
        return spans
    is_own = pl.col("describes_child").is_null()
    return spans.with_columns(
        pl.when(is_own).then(pl.col("work", "model_call")),
        pl.when(is_own | pl.col("work").is_null()).then(pl.col("model", *TOKEN_COUNTS)),
    )


def _nodes(spans: pl.DataFrame, complete: bool) -> pl.DataFrame:
    """The forest as a table, on corrected clocks."""
    built = forest.build(spans, complete)
    nodes = spans if len(built.span) == len(spans) else spans[built.span]
    parent, kind = built.parent, nodes["kind"].to_numpy()
    has_parent, follows = parent >= 0, nodes["follows"].to_numpy()
    answers_client = has_parent & ~follows & (kind == Kind.SERVER) & (kind[parent] == Kind.CLIENT)
    consumes = (kind == Kind.CONSUMER) & (kind[parent] == Kind.PRODUCER)
    start, end = nodes["start_ns"].to_numpy(), nodes["end_ns"].to_numpy()
    shift = clock_shifts(nodes, parent, answers_client)
    # A race's loser may run on, in a thread or a server, after the wait for it has ended.
    loser = nodes["race_loser"].fill_null(False).to_numpy() & has_parent
    given_up = np.where(loser, end + shift, _NEVER)
    if loser.any():
        given_up = trees.fold_ancestors(parent, given_up, np.minimum)
    listens = nodes["listener"].fill_null(False).to_numpy() & has_parent
    queued = waits.broker_waits(spans, built.first_parent)[built.span] * built.is_request
    columns = {
        "node": np.arange(len(parent)),
        "parent": parent,
        "root": trees.nearest(parent, ~has_parent),
        "is_request": built.is_request,
        "answers_client": answers_client,
        "never_charged": has_parent & (follows | consumes | listens),
        "lost": given_up < _NEVER,
        "given_up_ns": np.where(listens, start + shift, given_up),
        "shift_ns": shift,
        "queued_ns": queued,
        "start_ns": start + shift - queued,
        "end_ns": end + shift,
    }
    # The call of a span that ended as its stream opened lasted at least until its first chunk.
    late_chunk = pl.col("chunk_after_end_ms")
    lasted_until = pl.col("start_ns") + (late_chunk * 1e6).cast(pl.Int64)
    return nodes.with_columns(pl.DataFrame(columns)).with_columns(
        end_ns=pl.coalesce(lasted_until, "end_ns"),
        first_chunk_ms=pl.coalesce(late_chunk, "first_chunk_ms"),
    )


def _with_phases(nodes: pl.DataFrame, phases: pl.DataFrame, placed: trees.Ints) -> pl.DataFrame:
    """Phases join the forest as children of their calls."""
    is_call, is_tool = (pl.col(name).fill_null(False) for name in ("model_call", "tool"))
    is_work = is_call | is_tool | pl.coalesce("stated_step", "work").is_not_null()
    holds_work = trees.holding(placed, nodes.select(is_work)[:, 0].to_numpy())
    fills_gaps_only = pl.any_horizontal(pl.col("race_loser", "transport").fill_null(False))
    unawaited = pl.col("never_charged") | pl.col("lost")
    adoptable = nodes.select((is_call | pl.col("marked") | STREAMS_ON) & ~unawaited).to_series()
    times = (nodes[name].to_numpy() for name in ("start_ns", "end_ns"))
    parent = pl.Series(adoptive_parents(adoptable.to_numpy(), placed, *times))
    outlives = pl.lit(parent != pl.Series(placed))
    # An HTTP span or a second instrumentation inside a timed call only repeats its phases.
    timed_calls = phases["node"].filter(~nodes["from_enqueue"].gather(phases["node"]))
    repeats_phases = pl.lit(parent).is_in(timed_calls.implode())
    repeats_phases &= pl.col("stated_step").is_null() & ~is_tool
    real = nodes.select(
        *("root", "start_ns", "end_ns", "given_up_ns"),
        *("step", "remainder", "never_charged", "paused"),
        parent=parent,
        adopted=pl.col("parent") != parent,
        cancelled="cancelled",
        succeeded=~pl.col("cancelled") & ~pl.col("failed"),
        fills_gaps_only=fills_gaps_only | repeats_phases | outlives & ~is_call,
        listens=pl.col("paused") | pl.Series(likely_listeners(nodes, placed, holds_work)),
        counted=True,
    )
    derived = phases.select(
        *("start_ns", "end_ns", "step", "counted"),
        parent="node",
        root=nodes["root"].gather(phases["node"]),
        given_up_ns=nodes["given_up_ns"].gather(phases["node"]),
    )
    return pl.concat([real, derived], how="diagonal", rechunk=True).fill_null(False)


def _timed(forest_table: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    def column(name: str) -> np.ndarray:
        return forest_table[name].to_numpy()

    flags = ("succeeded", "cancelled", "fills_gaps_only", "never_charged", "listens")
    path = trace_path(Nodes(*map(column, ("parent", "start_ns", "end_ns", *flags))))
    first_token = np.zeros(len(forest_table), np.int64)
    streamed = requests.drop_nulls("ttft_ns")
    first_token[streamed["root"]] = streamed["start_ns"] + streamed["ttft_ns"]
    charged = path.charged
    limit = np.clip(first_token[column("root")[charged.node]], charged.start, charged.end)
    return forest_table.with_columns(
        critical_ns=charged.total(len(forest_table)),
        before_token_ns=Segments(charged.node, charged.start, limit).total(len(forest_table)),
        childless_ns=path.childless_ns,
        path_ns=_partial_paths(path, column("start_ns"), column("end_ns")),
    )


def _partial_paths(path: CriticalPath, start: trees.Ints, end: trees.Ints) -> pl.Series:
    """Per node, when the path runs through it: null for always, else from/to pairs of offsets."""
    reached = path.reached
    partial = reached.total(len(start)) < end - start
    picked = np.flatnonzero(partial[reached.node])
    picked = picked[np.lexsort((reached.start[picked], reached.node[picked]))]
    node = reached.node[picked]
    pairs = np.column_stack([reached.start[picked], reached.end[picked]]) - start[node, None]
    return lists(pl.Series(pairs.ravel()), 2 * np.bincount(node, minlength=len(start)), ~partial)


def _span_facts(
    spans: pl.DataFrame,
    nodes: pl.DataFrame,
    own: pl.DataFrame,
    phases: pl.DataFrame,
    calls: Identity,
) -> pl.DataFrame:
    is_call = pl.Series((calls.describes & ~calls.shared)[: len(spans)])
    call_id = nodes["span_id"].gather(calls.call[: len(spans)])
    critical = np.zeros(len(nodes), np.int64)
    np.add.at(critical, phases["parent"].to_numpy(), phases["critical_ns"].to_numpy())
    in_request = pl.lit(nodes["is_request"].gather(own["root"]))
    return spans.select(
        pl.col(SCHEMA.names()).exclude("resource"),
        "resource_id",
        "service",
        own["step"],
        own["path_ns"],
        nodes["shift_ns"].head(len(spans)),
        *("cancelled", "failed", "unfinished", "streaming"),
        call_id=pl.when(is_call).then(call_id),
        adopter_id=pl.when(own["adopted"]).then(spans["span_id"].gather(own["parent"])),
        request_id=pl.when(in_request).then(spans["span_id"].gather(own["root"])),
        critical_ns=pl.when(in_request).then(own["critical_ns"] + critical[: len(spans)]),
    )


def _phase_facts(spans: pl.DataFrame, phases: pl.DataFrame, source: pl.Series) -> pl.DataFrame:
    phases = phases.with_columns(source).filter(pl.col("parent") < len(spans))
    calls = spans.select(*TRACE, "span_id")[phases["parent"]]
    return calls.hstack(
        phases.select("step", "source", "start_ns", "end_ns", "critical_ns", "path_ns")
    )


def _step_facts(timed: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    request = np.full(timed["root"].to_numpy().max() + 1, -1)
    request[requests["root"]] = np.arange(len(requests))
    times = step_times(timed)
    return (
        times.with_columns(request=request[times["root"].to_numpy()])
        .filter(pl.col("request") >= 0)
        .drop("root")
    )


def _declared_budgets(nodes: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    """An action or step without a budget is listed too, as it may have had one before."""
    is_action = pl.col("action").is_not_null()
    generated = nodes.filter(pl.col("load_run").is_not_null())["node"].implode()
    return (
        nodes.lazy()
        .filter(~pl.col("root").is_in(generated))  # the server's own request declares them
        .filter(pl.when("is_request").then(is_action).otherwise(pl.col("marked") & ~is_action))
        .select("root", pl.col("budget").fill_null(""), step=pl.when(~is_action).then("step"))
        .join(requests.lazy(), on="root")
        .group_by("action", "step", "budget", "release", "environment")
        .agg(first_ns=pl.col("start_ns").min(), last_ns=pl.col("start_ns").max())
        .collect()
    )

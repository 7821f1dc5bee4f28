"""Loads a bounded part of an action's requests, each as a tree of its spans and phases."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_analysis.selection.sample import Ints
from tailgate_analysis.selection.scope import all_of
from tailgate_analysis.selection.source import Source
from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.text.wording import listed
from tailgate_analysis.whatif.arrays import Lookup
from tailgate_budgets import TailgateError
from tailgate_sql.text import literal, literals

MOST_REQUESTS = 7_200
MOST_SPANS = 90_000
MOST_SPANS_OF_A_REQUEST = 5_000
STRETCHES = 24
_MOST_COMPANIONS_EACH = 20

TOKENS = {
    "input_tokens": (names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "cached_tokens": (names.CACHED_TOKENS, "llm.token_count.prompt_details.cache_read"),
    "output_tokens": (
        names.OUTPUT_TOKENS,
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "reasoning_tokens": (names.REASONING_TOKENS, "llm.token_count.completion_details.reasoning"),
}
_MODEL = (names.REQUEST_MODEL, names.RESPONSE_MODEL, "llm.model_name")
_OPERATION = (names.OPERATION, "openinference.span.kind")
_SERVER, _PRODUCER, _CONSUMER = 2, 4, 5
_HAS_DEPTH = f"contains(attributes, '\"{names.QUEUE_DEPTH}\"')"
_ENOUGH_TO_NAME_QUEUES = 200


@dataclass(frozen=True)
class Recording:
    """Node `i` is the root of request `i`, and every parent comes before its children."""

    requests: pl.DataFrame  # by start; those not `judged` only share a queue with the others
    nodes: pl.DataFrame  # `start` and `end` are nanoseconds into the request, within the parent


def record(traffic: Traffic, action: str, most: int = MOST_REQUESTS) -> Recording:
    """Of many requests it takes unbroken stretches, because a queue needs every arrival."""
    source = traffic.source
    judged = all_of(traffic.scope.condition, traffic.action_filter(action))
    wanted, count = _with_companions(traffic, action, judged, most)
    while True:
        requests = _requests(source, judged, wanted, count, most)
        spans = source.frame(f"SELECT count(*) FROM _spans WHERE {of_traces(requests)}").item()
        if spans <= MOST_SPANS or most == 1:
            break
        most = max(int(min(most, len(requests)) * MOST_SPANS / spans * 0.95), 1)
    if 0 < spans <= MOST_SPANS:
        recording = _plant(requests, _nodes(source, requests))
        if recording.requests["judged"].any():
            return recording
    raise TailgateError(
        f"no request of {action!r} can be replayed: their spans have passed their retention, or "
        f"number over {MOST_SPANS_OF_A_REQUEST:,} each; choose a later window"
    )


def of_traces(requests: pl.DataFrame) -> str:
    """SQL that narrows `_spans` or `_phases` to the traces of these requests."""
    bounds = requests.group_by("stretch").agg(low=pl.min("batch"), high=pl.max("batch"))
    batches = " OR ".join(f"batch BETWEEN {low} AND {high}" for _, low, high in bounds.rows())
    traces = ",".join(map(str, requests["trace"].unique()))
    return all_of(
        f"batch BETWEEN {min(bounds['low'])} AND {max(bounds['high'])}",
        batches,
        f"trace_lo IN (SELECT unnest(string_split('{traces}', ','))::UBIGINT)",
    )


def _with_companions(traffic: Traffic, action: str, judged: str, most: int) -> tuple[str, int]:
    """SQL for the judged requests and all others in their queues, and how many they are."""
    count, has_depth, first, last = traffic.source.frame(f"""
        SELECT count(*), count(queue_depth), min(started_at), max(started_at)
        FROM _request_rows WHERE {judged}
    """).row(0)
    if not count:
        known = traffic.action_names
        hint = f"there are: {listed(known)}" if known else " ".join(traffic.scope.caveats)
        raise TailgateError(f"there are no requests of {action!r} to replay; {hint}")
    if steps := _queue_steps(traffic.source, judged, bool(has_depth)):
        during = f"started_at BETWEEN {literal(first)} AND {literal(last)}"
        both = all_of(during, f"({judged}) OR list_has_any(_step_ids, {steps})")
        total = traffic.source.frame(f"SELECT count(*) FROM _request_rows WHERE {both}").item()
        if total <= max(most, _MOST_COMPANIONS_EACH * count):
            return both, total
    return judged, count


def _queue_steps(source: Source, judged: str, has_depth: bool) -> list[int]:
    """The ids of the steps in which the judged requests wait."""
    named = "false"
    if has_depth:
        some = source.frame(f"""
            SELECT _batch AS batch, _trace_lo AS trace, 0 AS stretch FROM _request_rows
            WHERE {judged} AND queue_depth IS NOT NULL
            ORDER BY started_at DESC LIMIT {_ENOUGH_TO_NAME_QUEUES}
        """)
        named = f"step IN (SELECT step FROM _spans WHERE {of_traces(some)} AND {_HAS_DEPTH})"
    return source.frame(f"""
        SELECT step_id FROM _steps WHERE {named} OR step = 'queue' AND EXISTS (
            FROM _request_rows WHERE {judged}
            AND list_contains(_step_ids, (SELECT step_id FROM _steps WHERE step = 'queue'))
        )
    """)["step_id"].to_list()


def _requests(source: Source, judged: str, wanted: str, count: int, most: int) -> pl.DataFrame:
    starts = np.zeros(1, np.int64)
    if count > most:
        query = f"SELECT epoch_us(started_at) FROM _request_rows WHERE {wanted}"
        times = np.sort(source.frame(query).to_series().to_numpy())
        stretches = min(STRETCHES, most)
        length = most // stretches
        first = (2 * np.arange(stretches) + 1) * (len(times) - length) // (2 * stretches)
        starts = times[first]
        within = zip(starts, times[first + length - 1], strict=True)
        any_stretch = " OR ".join(f"epoch_us(started_at) BETWEEN {a} AND {b}" for a, b in within)
        wanted = all_of(wanted, any_stretch)
    requests = source.frame(f"""
        SELECT _batch AS batch, _trace_hi AS trace_hi, _trace_lo AS trace, _span_id AS span,
            is_judged AS judged, action, epoch_us(started_at) AS started_us, duration_ms, ttft_ms,
            {", ".join(TOKENS)}, model, model_calls, cold_start, cache_hit, status, weight
        FROM (SELECT *, coalesce({judged}, false) AS is_judged FROM _request_rows WHERE {wanted})
        ORDER BY started_us, span, trace LIMIT {most}
    """)
    stretch = np.searchsorted(starts, requests["started_us"].to_numpy(), "right")
    return requests.with_columns(stretch=stretch)


def _nodes(source: Source, requests: pl.DataFrame) -> pl.DataFrame:
    keys = [key for group in (*TOKENS.values(), _MODEL, _OPERATION) for key in group]

    def first_of(group: tuple[str, ...]) -> str:
        return f"coalesce({', '.join(f'found[{keys.index(key) + 1}]' for key in group)})"

    counts = (f"try_cast({first_of(group)} AS DOUBLE) AS {name}" for name, group in TOKENS.items())
    start = "epoch_us(started_at) * 1000 + start_extra_ns"
    spans = source.frame(f"""
        SELECT trace_hi, trace_lo AS trace, span_id AS span,
            coalesce(adopter_id, parent_id) AS above, name, step, resource_id AS process,
            {start} + shift_ns AS start_ns, duration_ns, kind, follows, cancelled,
            status = 2 AS failed, request_id != span_id AS is_inner, false AS is_phase,
            contains(attributes, '"{names.RACE_LOSER}":true') AS lost,
            {_HAS_DEPTH} AS has_depth,
            {", ".join(counts)}, {first_of(_MODEL)} AS model,
            lower({first_of(_OPERATION)}) AS operation
        FROM (
            SELECT *, CASE WHEN contains(attributes, '"gen_ai.') OR contains(attributes, '"llm.')
                THEN json_extract_string(attributes, [{literals(f"/{key}" for key in keys)}])
            END AS found
            FROM _spans WHERE {of_traces(requests)}
        )
        ORDER BY start_ns, trace, span
    """)
    phases = source.frame(f"""
        SELECT trace_hi, trace_lo AS trace, span_id AS above, step AS name, step, source,
            {start} AS start_ns, duration_ns, true AS is_phase
        FROM _phases WHERE {of_traces(requests)} ORDER BY start_ns, duration_ns, trace, above, step
    """)
    return pl.concat([spans, phases], how="diagonal").with_columns(
        pl.col(pl.Boolean).fill_null(False), pl.col("kind").fill_null(0)
    )


def _rows_of(nodes: pl.DataFrame, table: pl.DataFrame, column: str) -> Ints:
    keys = ["trace_hi", "trace", "span"]
    found = table.select("trace_hi", "trace", span=column).join(
        nodes.select(keys).with_row_index("row"), on=keys, how="left", maintain_order="left"
    )
    return found["row"].cast(pl.Int64).fill_null(-1).to_numpy()


def _plant(requests: pl.DataFrame, nodes: pl.DataFrame) -> Recording:
    """Descends from each request's own span, so that a nested action gets a tree of its own."""
    roots = _rows_of(nodes, requests, "span")
    requests, roots = requests.filter(roots >= 0), roots[roots >= 0]
    children = Lookup(_rows_of(nodes, nodes, "above"), len(nodes))
    began = nodes["start_ns"].to_numpy()
    ended = began + nodes["duration_ns"].to_numpy()
    row, request, start, end = roots, np.arange(len(roots)), began[roots], ended[roots]
    levels = [(row, request, np.full(len(row), -1), start, end, np.zeros(len(row), np.int64))]
    size, planted = np.ones(len(roots), np.int64), 0
    while len(row):
        above, below = children.rows(row)
        kept = below != roots[request[above]]  # a cycle leads back to the root
        above, row, parent = above[kept], below[kept], planted + above[kept]
        planted += len(request)
        request, latest = request[above], end[above]
        start = np.clip(began[row], start[above], latest)
        end = np.clip(ended[row], start, latest)
        levels.append((row, request, parent, start, end, np.full(len(row), len(levels))))
        np.add.at(size, request, 1)
        if (too_large := size > MOST_SPANS_OF_A_REQUEST).any():
            return _plant(requests.filter(~too_large), nodes)
    row, request, parent, start, end, depth = map(np.concatenate, zip(*levels, strict=True))
    zero, tree = began[roots][request], nodes[row]
    is_root, kind = pl.col("parent") < 0, pl.col("kind")
    # The spans of a nested action inherited its name as their step from the request around it.
    inherited = pl.col("is_inner").gather("request") & (
        pl.col("step") == pl.col("step").gather("request")
    )
    tree = tree.with_columns(
        request=request, parent=parent, depth=depth, start=start - zero, end=end - zero
    ).with_columns(
        pl.col("process").fill_null(pl.col("process").gather(pl.col("parent").clip(0))),
        step=pl.when(is_root).then(pl.lit("other")).when(inherited).then("name").otherwise("step"),
        overrun=ended[row] - end,
        is_server=kind == _SERVER,
        detached=~is_root
        & (pl.col("follows") | (kind == _CONSUMER) & (kind.gather(parent.clip(0)) == _PRODUCER)),
    )
    return Recording(requests, tree.drop("above", "kind", "follows", "is_inner"))

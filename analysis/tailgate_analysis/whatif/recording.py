"""Loads a bounded part of an action's requests, each as a tree of its spans and phases."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_analysis.selection import MOST_EXACT, Traffic
from tailgate_analysis.stats import Ints
from tailgate_analysis.text import listed
from tailgate_analysis.whatif.arrays import Lookup
from tailgate_budgets import TailgateError
from tailgate_sql.read import KEYS, Filter, Reader, any_of, known, matches, ran_step, within

MOST_REQUESTS = 7_200
MOST_SPANS = 90_000
MOST_SPANS_OF_A_REQUEST = 5_000
STRETCHES = 24
_MOST_COMPANIONS_EACH = 20

_REQUEST_COLUMNS = (
    *(*KEYS, "action", "started_us", "duration_ms", "ttft_ms", *names.TOKEN_COUNTS, "model"),
    *("model_calls", "cold_start", "cache_hit", "status", "weight", "paused_ms"),
)
_SPAN_COLUMNS = (
    *("trace_hi", "trace", "span", "parent", "request", "name", "step", "process", "start_ns"),
    *("duration_ns", "kind", "follows", "cancelled", "failed", "lost", "has_depth"),
    "critical_ms",
)
_SERVER, _PRODUCER, _CONSUMER = 2, 4, 5
_ENOUGH_TO_NAME_QUEUES = 200


@dataclass(frozen=True)
class Recording:
    """Node `i` is the root of request `i`, and every parent comes before its children."""

    requests: pl.DataFrame  # by start; those not `judged` only share a queue with the others
    nodes: pl.DataFrame  # `start` and `end` are nanoseconds into the request, within the parent


def record(traffic: Traffic, action: str, most: int = MOST_REQUESTS) -> Recording:
    """Of many requests it takes unbroken stretches, because a queue needs every arrival."""
    reader, judged = traffic.reader, traffic.filter(action)
    wanted, count = _with_companions(traffic, action, most)
    while True:
        requests = _requests(reader, judged, wanted, count, most)
        spans = reader.count_spans(requests)
        if spans <= MOST_SPANS or most == 1:
            break
        most = max(int(min(most, len(requests)) * MOST_SPANS / spans * 0.95), 1)
    if 0 < spans <= MOST_SPANS:
        recording = _plant(requests, _nodes(reader, requests))
        if recording.requests["judged"].any():
            return recording
    raise TailgateError(
        f"no request of {action!r} can be replayed: their spans have passed their retention, or "
        f"number over {MOST_SPANS_OF_A_REQUEST:,} each; choose a later window"
    )


def _with_companions(traffic: Traffic, action: str, most: int) -> tuple[Filter, int]:
    """The judged requests and all others in their queues and engines, and how many they are."""
    reader, judged = traffic.reader, traffic.filter(action)
    count, _, first, last, expired = reader.counts(judged, by=()).row(0)
    if not (count := count - expired):
        traffic.scope.of(action).require_stored("replay")
        others = traffic.action_names
        hint = f"there are: {listed(others)}" if others else " ".join(traffic.scope.caveats)
        raise TailgateError(f"there are no requests of {action!r} to replay; {hint}")
    queues = _queue_steps(reader, judged)
    # Most calls that decode share no engine, so those may take fewer of the requests' places.
    decodes = len(reader.requests(judged.where(ran_step("decode")), "span", limit=1))
    for steps, each in (([*queues, "decode"] * decodes, 2), (queues, _MOST_COMPANIONS_EACH)):
        if steps:
            during = within("started_at", first, last)
            both = Filter().where(during, any_of(judged.condition, ran_step(*steps)))
            if (total := _about(reader, both, count)) <= max(most, each * count):
                return both, total
    return judged, count


def _about(reader: Reader, chosen: Filter, at_least: int) -> int:
    """How many there are; of very many, going by a sample."""
    some = chosen.sampled(at_least, MOST_EXACT // 10) if at_least > MOST_EXACT else chosen
    return round(reader.count(some) / some.share)


def _queue_steps(reader: Reader, judged: Filter) -> list[str]:
    """The steps in which the judged requests wait."""
    with_depth = judged.where(known("queue_depth"))
    some = reader.requests(
        with_depth, *KEYS, order_by=["-started_at"], limit=_ENOUGH_TO_NAME_QUEUES
    )
    steps = reader.queue_steps(some) if len(some) else []
    if len(reader.requests(judged.where(ran_step("queue")), "span", limit=1)):
        steps.append("queue")
    return steps


def _requests(
    reader: Reader, judged: Filter, wanted: Filter, count: int, most: int
) -> pl.DataFrame:
    if count > most:
        stretches = min(STRETCHES, most)
        wanted = reader.in_runs(wanted, count, stretches, most // stretches)
    requests = reader.requests(
        wanted,
        *_REQUEST_COLUMNS,
        judged=matches(judged.condition),
        order_by=["started_us", "span", "trace"],
        limit=most,
    )
    starts = [first for first, _ in wanted.runs]
    return requests.with_columns(stretch=np.searchsorted(starts, requests["started_us"], "right"))


def _nodes(reader: Reader, requests: pl.DataFrame) -> pl.DataFrame:
    spans = reader.spans(requests, *_SPAN_COLUMNS, usage=True)
    spans = spans.with_columns(is_inner=pl.col("request") != pl.col("span")).drop("request")
    phases = reader.phases(requests).with_columns(name="step", is_phase=True)
    return (
        pl.concat([spans, phases], how="diagonal")
        .rename({"parent": "parent_span"})
        .with_columns(pl.col(pl.Boolean).fill_null(False), pl.col("kind").fill_null(0))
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
    children = Lookup(_rows_of(nodes, nodes, "parent_span"), len(nodes))
    began = nodes["start_ns"].to_numpy()
    ended = began + nodes["duration_ns"].to_numpy()
    # A job's request begins with its wait in the broker, before its span does.
    began, requested = began.copy(), requests["started_us"].to_numpy() * 1000
    began[roots] = np.where(began[roots] - requested >= 1000, requested, began[roots])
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
        # A nested action's critical times are those of the request around it.
        critical_ms=pl.when(~pl.col("is_inner").gather("request")).then("critical_ms"),
        overrun=ended[row] - end,
        is_server=kind == _SERVER,
        detached=~is_root
        & (pl.col("follows") | (kind == _CONSUMER) & (kind.gather(parent.clip(0)) == _PRODUCER)),
    )
    return Recording(requests, tree.drop("parent_span", "kind", "follows", "is_inner"))

"""Finds where the latest requests suggest a rule. Only the user can tell, so none is applied."""

from collections.abc import Iterator

import polars as pl

from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted, show_value
from tailgate_budgets import Rule
from tailgate_sql.read import KEYS

Proposed = Iterator[tuple[Rule, str]]  # each with its evidence

_MOST_REQUESTS = 2000
_MOST_SPANS = 250_000
_MOST_OF_A_KIND = 5
_PRODUCER, _CONSUMER = 4, 5
_HEALTH_CHECK = r"(?i)(^|[/ ._])(health(z|[-_]?check)?|(live|ready)z|(live|readi)ness|ping)($|/)"
_PERSON = r"(?i)approv|human|confirm|consent|(ask|wait).*user|user.?(input|reply|response)"
_TURN = r"(?i)(^|[^a-z])turn($|[^a-z])"
_LONG_WAIT_MS = 5000
_LONG_CONVERSATION_MS = 30_000
_FEWEST_TURNS = 3


def proposed_rules(traffic: Traffic) -> list[tuple[Rule, str]]:
    spans = _latest_spans(traffic)
    if spans.is_empty():
        return []
    return [*_health_checks(spans), *_jobs(spans), *_waits(spans), *_turns(spans)]


def _latest_spans(traffic: Traffic) -> pl.DataFrame:
    """Each with its parent's columns, and with `action` if it is a request."""
    reader = traffic.reader
    requests = reader.requests(
        traffic.scope.filter,
        *(*KEYS, "action", "paused_ms"),
        order_by=["-started_at"],
        limit=_MOST_REQUESTS,
    )
    while len(requests) and reader.count_spans(requests) > _MOST_SPANS:
        requests = requests.head(len(requests) // 2)
    if requests.is_empty():
        return requests
    columns = ("trace", "span", "parent_id", "name", "kind", "start_ns", "duration_ns", "call_id")
    spans = (
        reader.spans(requests, *columns)
        .join(requests.select("trace", "span", "action", "paused_ms"), ["trace", "span"], "left")
        .with_columns(ms=pl.col("duration_ns") / 1e6)
        .with_columns(has_pause=(pl.col("paused_ms").max().over("trace") > 0).fill_null(False))
    )
    parents = spans.select(
        "trace",
        parent_id="span",
        parent_kind="kind",
        parent_action="action",
        parent_ms="ms",
        parent_end_ns=pl.col("start_ns") + pl.col("duration_ns"),
    )
    return spans.join(parents, ["trace", "parent_id"], "left")


def _commonest(spans: pl.DataFrame, ms: pl.Expr) -> list[tuple[str, int, float]]:
    """Names, with their count and the median of `ms`."""
    found = spans.group_by("name").agg(count=pl.len(), ms=ms.median())
    return found.sort("count", "name", descending=[True, False]).head(_MOST_OF_A_KIND).rows()


def _health_checks(spans: pl.DataFrame) -> Proposed:
    requests = spans.filter(pl.col("action").is_not_null())
    checks = requests.filter(pl.col("name").str.contains(_HEALTH_CHECK))
    for name, count, _ in _commonest(checks, pl.col("ms")):
        share = f"{count:,} of the latest {counted(len(requests), 'request')}"
        yield Rule(span=name, ignore=True), f"Named like a health check: {share}."


def _jobs(spans: pl.DataFrame) -> Proposed:
    jobs = spans.filter(kind=_CONSUMER, parent_kind=_PRODUCER)
    waited = ((pl.col("start_ns") - pl.col("parent_end_ns")) / 1e6).clip(lower_bound=0)
    named = dict(jobs.select("name", "action").drop_nulls().rows())  # by a rule in force
    for name, count, ms in _commonest(jobs, waited):
        rule = Rule(span=name, action=named.get(name, name), from_enqueue=True)
        evidence = f"A job: {counted(count, 'run')} began a median of {show_value(ms)} after "
        yield rule, f"{evidence}being sent."


def _waits(spans: pl.DataFrame) -> Proposed:
    waits = spans.filter(
        pl.col("name").str.contains(_PERSON),
        pl.col("ms").median().over("name") >= _LONG_WAIT_MS,
        pl.col("parent_ms").is_not_null(),
        pl.col("action").is_null(),
        pl.col("call_id").is_null(),
        ~pl.col("has_pause"),
    )
    for name, count, ms in _commonest(waits, pl.col("ms")):
        took = f"{counted(count, 'span')} took a median of {show_value(ms)}"
        yield Rule(span=name, pause=True), f"Named like a wait for a person: {took}."


def _turns(spans: pl.DataFrame) -> Proposed:
    """A turn is named so, or has steps and leaves most of its conversation silent."""
    conversation = "trace", "parent_id"
    parents = spans.select("trace", span="parent_id", has_steps=True).unique()
    is_mostly_silent = pl.col("ms").sum().over(conversation) < pl.col("parent_ms") / 2
    turns = (
        spans.join(parents, ["trace", "span"], "left")
        .filter(pl.col("parent_action").is_not_null(), pl.col("parent_ms") >= _LONG_CONVERSATION_MS)
        .filter(
            pl.len().over(*conversation, "name") >= _FEWEST_TURNS,
            pl.col("name").str.contains(_TURN) | (pl.col("has_steps") & is_mostly_silent),
            pl.col("action").is_null(),
            pl.col("call_id").is_null(),
        )
    )
    for name, count, ms in _commonest(turns, pl.col("ms")):
        whole = turns.filter(name=name).unique(conversation)
        length = show_value(whole.select(pl.col("parent_ms").median()).item())
        within = f"{counted(len(whole), 'request')} of {length}"
        evidence = f"Turns of a conversation: {count:,} of {show_value(ms)} in {within} (medians)."
        yield Rule(span=name, action=name), evidence

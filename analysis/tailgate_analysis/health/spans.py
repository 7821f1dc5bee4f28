"""Faults of instrumentation that show in the spans of the latest requests."""

import polars as pl

from tailgate_analysis.health.collector import Problem
from tailgate_analysis.health.requests import SUCCEEDED, affected, some
from tailgate_analysis.text import counted, show_value

_SERVER = 2
_MANY_NAMES = 10  # that differ only in what looks like an id
_MANY_RARE_NAMES = 50
_SKEW_NS = 5_000_000
_FEW_SKEWED = 0.05
_NAME_THE_ROUTE = (
    "Name the route or the operation, and keep the id in an attribute: "
    '`tailgate.tag({"user.id": user_id})`.'
)


def ids_in_names(spans: pl.DataFrame, requests: pl.DataFrame) -> Problem | None:
    roots = requests.select("trace", "span", "action")
    named = spans.join(roots, ["trace", "span"], "left").select(
        "name", label=pl.coalesce("action", "step")
    )
    labels = named.group_by("label").agg(spans=pl.len(), names=pl.col("name").n_unique())
    rare = labels.filter(pl.col("spans") == 1)["label"].sort()
    if len(rare) >= max(_MANY_RARE_NAMES, len(labels) / 2):
        return Problem(
            f"{len(rare):,} action and step names occur only once, so they may hold ids: "
            f"{some(rare)}",
            f"No budget can judge them. {_NAME_THE_ROUTE}",
        )
    guessed = labels.filter(
        pl.col("label").str.contains("{id}", literal=True), pl.col("names") >= _MANY_NAMES
    ).sort(-pl.col("names").cast(pl.Int64), "label")
    if guessed.is_empty():
        return None
    return Problem(
        f"Span names hold ids, which were taken out by guessing: {some(guessed['label'])}",
        _NAME_THE_ROUTE,
    )


def clock_skew(spans: pl.DataFrame) -> Problem | None:
    shift = pl.col("shift_ns").abs()
    found = (
        spans.filter(kind=_SERVER)
        .group_by("service")
        .agg(share=(shift > _SKEW_NS).mean(), ms=shift.filter(shift > _SKEW_NS).median() / 1e6)
        .filter(pl.col("share") > _FEW_SKEWED)
        .sort(-pl.col("ms"), "service")
    )
    if found.is_empty():
        return None
    return Problem(
        f"Clock skew: spans of {some(found['service'])} lie outside their callers', by about "
        f"{show_value(found['ms'][0])}",
        "They were moved to fit, so the network time around them is a guess. Set the clocks: "
        "`timedatectl set-ntp true`.",
    )


def calls_seen_twice(spans: pl.DataFrame, requests: pl.DataFrame) -> Problem | None:
    """A second span is welcome from an engine or a gateway, or if it brings the first token."""
    untimed = requests.filter(pl.col("ttft_ms").is_null()).select("trace", request="span")
    doubled = (
        spans.join(untimed, ["trace", "request"], "semi")
        .filter(pl.col("call_id").is_not_null(), pl.col("kind") != _SERVER)
        .group_by("trace", "call_id", "service")
        .agg(pl.col("scope").drop_nulls().unique().sort())
        .filter(pl.col("scope").list.len() > 1)
    )
    if doubled.is_empty():
        return None
    scopes = doubled["scope"].explode(empty_as_null=False).unique().sort()
    return Problem(
        f"Two instrumentations record the same model call, {counted(len(doubled), 'time')}: "
        f"{some(scopes)}",
        "These were counted once, but a call whose two spans disagree would be counted twice. "
        "If one adds nothing, switch it off: `OTEL_PYTHON_DISABLED_INSTRUMENTATIONS=NAME`.",
    )


def no_first_token(spans: pl.DataFrame, requests: pl.DataFrame) -> Problem | None:
    """A call that says that it did not stream has none to give."""
    calls = (
        spans.filter(pl.col("call_id").is_not_null())
        .group_by("trace", "call_id", span="request")
        .agg(pl.col("streaming").max())
        .group_by("trace", "span")
        .agg(may_stream=pl.col("streaming").fill_null(True).all())
    )
    known = requests.join(calls, ["trace", "span"])
    if not (
        which := affected(known, SUCCEEDED & pl.col("may_stream") & pl.col("ttft_ms").is_null())
    ):
        return None
    return Problem(
        f"The model calls in {which} have no first token",
        "If they stream, prefill and decode cannot be told apart, and no first-token budget can "
        "be judged. Time them with `client = tailgate.wrap(client)`.",
    )

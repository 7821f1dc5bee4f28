"""Traffic that never became requests."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from tailgate_analysis.health.collector import Problem, dropped_by_senders, lost_spans, refusal
from tailgate_analysis.health.senders import senders_of
from tailgate_analysis.selection import Source, Traffic
from tailgate_analysis.text import counted, listed

_RECENT_HOURS = 24
# Shares of traces. One whose request is still running lacks its root too.
_FEW_OVERDUE = 0.01
_FEW_AWAITED = 0.3
_AHEAD = timedelta(seconds=30)


def lost_traffic(source: Source) -> Iterator[Problem]:
    counts = source.reader.recent_counts(_RECENT_HOURS)
    unsampled = counts.pop("unsampled", 0)
    if lost := counts.pop("lost", 0):
        yield lost_spans(lost)
    for warning in source.reader.pooling_warnings():
        what, _, remedy = warning.partition(". ")
        yield Problem(what, remedy)
    for name in sorted(counts, key=lambda name: -counts[name]):
        yield refusal(name.removeprefix("refused: "), counts[name])
    if unsampled:
        yield Problem(
            f"{counted(unsampled, 'request')} went unrecorded because the parent was unsampled",
            "A proxy or a caller sends a `traceparent` whose flags are 00. To record them anyway, "
            "set `OTEL_TRACES_SAMPLER=always_on` in the application.",
        )
    if dropped := source.reader.spans_dropped_by_senders():
        yield dropped_by_senders(dropped)
    if problem := _without_roots(source.reader.recent_tops()):
        yield problem


def _without_roots(tops: pl.DataFrame) -> Problem | None:
    total, rootless = int(tops["traces"].sum()), tops.filter("rootless")
    if rootless["traces"].sum() <= _FEW_AWAITED * total:
        rootless = rootless.filter("overdue", pl.col("traces") > _FEW_OVERDUE * total)
    if rootless.is_empty():
        return None
    return Problem(
        f"No root span came for {rootless['traces'].sum():,} of {counted(total, 'trace')}, "
        f"such as those of {rootless['name'][0]!r}",
        "Unless they are still running, their requests are missing or cut short. Send the spans "
        "of the service that starts them here too, or mark each with `@tailgate.action`.",
    )


def no_requests(traffic: Traffic) -> Problem:
    if traffic.reader.services():
        return Problem("There is no request to examine", " ".join(traffic.scope.caveats))
    return Problem(
        "No span has been stored",
        "Start `tailgate serve`, and give the application its address: "
        "`OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318`.",
    )


def fast_clocks(source: Source) -> Problem | None:
    ahead = [
        each.service
        for each in senders_of(source).senders
        if each.newest_span and each.arrived_at and each.newest_span - each.arrived_at > _AHEAD
    ]
    if not ahead:
        return None
    return Problem(
        f"Clock skew: spans of {listed(ahead)} are dated after they arrived",
        "Windows and alerts go by the sender's clock. Set it: `timedatectl set-ntp true`.",
    )

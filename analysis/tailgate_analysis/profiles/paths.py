"""Critical time by span path, as a mean over requests."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import polars as pl

from tailgate_analysis.profiles.choice import Choice
from tailgate_analysis.profiles.frames import Frame, Label
from tailgate_sql.read import Filter, in_traces

MOST_SPANS = 100_000

_SPAN_COLUMNS = (
    *("trace", "request", "span", "parent", "name", "step", "service"),
    *("start_ns", "critical_ms"),
)


@dataclass(frozen=True)
class Profile:
    root: Frame  # its total is the mean duration of the requests used
    requests: int
    matching: int
    by_step: int  # those without spans of their own to use: nested, expired or too many


def profile(choice: Choice) -> Profile:
    root = Frame(Label(choice.action, "other"))
    if choice.part.is_empty():
        return Profile(root, 0, 0, 0)
    part = choice.part.with_row_index("place")
    spans = choice.reader.first_spans(part, *_SPAN_COLUMNS, limit=MOST_SPANS + 1)
    spans = spans.with_columns(pl.col("start_ns") / 1e6)
    if len(spans) > MOST_SPANS:  # the last request's are cut short
        last = spans["random"].max()
        spans, whole = spans.filter(pl.col("random") < last), part.filter(pl.col("random") < last)
        part = whole if len(whole) else part
    spans = spans.drop("random").join(
        part.select("trace", "request", "place"), ["trace", "request"]
    )
    part = part.with_columns(pl.col("weight") / pl.col("weight").sum())
    tops = spans.filter(pl.col("span") == pl.col("request"))
    _add_spans(root, spans, choice.reader.phases(part), part["weight"].to_list())
    without_spans = part.join(tops, on="place", how="anti")
    if len(without_spans):
        _add_steps(root, choice, without_spans)
    return Profile(root, len(part), choice.matching, len(without_spans))


def _add_spans(
    root: Frame, spans: pl.DataFrame, phases: pl.DataFrame, weights: list[float]
) -> None:
    phases_of, children = defaultdict[Any, list[Any]](list), defaultdict[Any, list[Any]](list)
    is_estimate = (pl.col("step") == "prefill") & (pl.col("source") == "client")
    timed = (is_estimate.alias("estimate"), pl.col("start_ns") / 1e6, "critical_ms")
    for trace, span_id, *phase in phases.select("trace", "parent", "step", *timed).iter_rows():
        phases_of[trace, span_id].append(phase)
    pending = []
    for row in spans.iter_rows():
        trace, request, span_id, parent, _, _, _, start_ms, _, place = row
        if span_id == request:
            pending.append((row, root, start_ms, weights[place]))
        else:
            children[trace, parent].append(row)
    labels: dict[tuple[str, ...], Label] = {}
    while pending:
        row, frame, zero_ms, weight = pending.pop()
        key, own_ms = (row[0], row[2]), row[8] or 0
        for step, estimate, start_ms, ms in phases_of.get(key, ()):
            inner = frame.enter(Label(step, step, row[6]))
            _count(inner, ms, start_ms - zero_ms, weight)
            inner.estimated_ms += ms * weight * estimate
            own_ms -= ms
        _count(frame, own_ms if own_ms > 1e-9 else 0, row[7] - zero_ms, weight)
        for child in children.pop(key, ()):
            label = labels.get(child[4:7]) or labels.setdefault(child[4:7], Label(*child[4:7]))
            pending.append((child, frame.enter(label), zero_ms, weight))


def _add_steps(root: Frame, choice: Choice, part: pl.DataFrame) -> None:
    names, traces = choice.reader.step_names(), Filter().where(in_traces(part))
    columns = ("service", "prefill_is_estimate", "step_ids", "step_critical", "step_calls")
    requests = choice.reader.requests(traces, "trace", *columns, request="span")
    requests = requests.join(part.select("trace", "request", "weight"), on=["trace", "request"])
    for service, estimate, *lists, weight in requests.select(*columns, "weight").iter_rows():
        root.calls += weight
        elapsed_ms = 0.0
        for step_id, ns, calls in zip(*lists, strict=True):
            step, ms = names[step_id], ns / 1e6
            if step == "other":
                root.own_ms += ms * weight
                continue
            frame = root.enter(Label(step, step, service))
            _count(frame, ms, elapsed_ms, weight, calls)
            frame.estimated_ms += ms * weight * bool(estimate and step == "prefill")
            elapsed_ms += ms


def _count(frame: Frame, ms: float, start_ms: float, weight: float, calls: int = 1) -> None:
    frame.own_ms += ms * weight
    frame.calls += calls * weight
    frame.start_sum_ms += start_ms * calls * weight

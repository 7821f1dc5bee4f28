"""Sentences that explain a verdict."""

from collections.abc import Sequence
from functools import partial

from tailgate.durations import format_ms
from tailgate_analysis.selection import REAL_TRAFFIC, Sample, Traffic, load_attributes
from tailgate_analysis.text import (
    counted,
    judged_noun,
    listed,
    nearest_name,
    show_interval,
    show_moment,
    show_value,
)
from tailgate_analysis.verdicts.judging import Status, judge
from tailgate_budgets import Budget
from tailgate_budgets.model import CACHE_HITS, MAX
from tailgate_budgets.patterns import is_pattern
from tailgate_budgets.values import shorten
from tailgate_sql.read import DIMENSIONS

_MOST_NAMED = 5
_NO_TOKENS = "None of its model calls has token counts; see `tailgate doctor`."
_LACKING = {
    "model_calls": "None of its requests made a model call that Tailgate knows to be one.",
    "tool_calls": "An earlier Tailgate counted no tools; `tailgate rebuild` does.",
    "input_tokens": _NO_TOKENS,
    "output_tokens": _NO_TOKENS,
    "longest_gap": "None of its requests has the gaps of a stream; `tailgate.wrap` times them.",
    CACHE_HITS: 'No request says whether a cache hit; call tailgate.tag({"cache.hit": ...}).',
}


def narrowing(traffic: Traffic, action: str) -> str | None:
    """Which of the window's requests a budget judges, if not all. A segment's name says its own."""
    options, window_ms = traffic.options(action), traffic.own_window_ms(action)
    is_whole = traffic.segment is None and not traffic.scope.load_run
    parts = (
        is_whole and options.service and f"of the service {options.service}",
        is_whole and options.where and f"where {shorten(' '.join(options.where.split()))}",
        window_ms and f"in the last {format_ms(window_ms)}",
    )
    said = ", ".join(str(part) for part in parts if part)
    return f"Judged on requests {said}." if said else None


def share_over(status: Status) -> str | None:
    """What can be said of a percentile that is not settled."""
    budget, share = status.budget, status.share_over
    if status.verdict != "unclear" or share is None or budget.percentile is None:
        return None
    show, allowed = partial(show_value, unit="rate"), 1 - budget.percentile / 100
    return (
        f"{show(share.value)} of {judged_noun(budget)}s were over "
        f"{show_value(budget.target, budget.unit)} (95% interval "
        f"{show_interval(share.low, share.high, show)}); the budget allows {show(allowed)}."
    )


def no_key(traffic: Traffic, action: str, key: str) -> str:
    known = [*DIMENSIONS, *load_attributes(traffic, action).pairs["key"].unique()]
    nearest = nearest_name(key, (name for name in known if name != key))
    return (
        f"No request has {key!r} as a column, or on its own span or resource; correct `per` of "
        f"{traffic.origin(action)}" + (f". The nearest is {nearest!r}." if nearest else ".")
    )


def summary_of_values(statuses: Sequence[Status]) -> str | None:
    """How the values of `per` fared, by the worst verdict of each."""
    verdicts: dict[str, set[str]] = {}
    for status in statuses:
        if status.budget.step is None or status.verdict == "breach":
            verdicts.setdefault(str(status.budget.segment), set()).add(status.verdict)
    if not verdicts:
        return None
    breached = [value for value, found in verdicts.items() if "breach" in found]
    unclear = [
        value for value, found in verdicts.items() if found - {"ok"} and "breach" not in found
    ]
    parts = [f"{len(verdicts) - len(breached) - len(unclear):,} ok"]
    for values, words in ((breached, "in breach"), (unclear, "unclear without more requests")):
        if values:
            parts.append(f"{len(values):,} {words} ({listed(values, _MOST_NAMED)})")
    return f"Of {counted(len(verdicts), 'value')} judged alone: {'; '.join(parts)}."


def why_no_data(traffic: Traffic, line: Budget, sample: Sample) -> str | None:
    if not len(sample):
        is_first_line = line == traffic.budgets.of(line.action, line.segment)[0]
        if traffic.count(line.action):
            return "Retention has removed its requests, and rollups do not hold this metric."
        return _why_no_requests(traffic, line.action) if is_first_line else None
    if line.score:
        known = traffic.reader.score_names(sample.filter)
        if nearest := nearest_name(line.score, known):
            return f"No request has this score; the nearest is {nearest!r}."
        return "None of its requests has a score; `tailgate.score` gives one."
    if line.step is None:
        return _LACKING.get(line.metric, "None of its requests streamed a model's answer.")
    nearest = nearest_name(line.step, traffic.detail(line.action).steps)
    return f"No request ran this step; the nearest is {nearest!r}."


def _why_no_requests(traffic: Traffic, action: str) -> str:
    if is_pattern(action) and not traffic.scope.of(action).requests:
        nearest = nearest_name(action.replace("*", ""), traffic.action_names)
        return (
            f"This pattern matches no action in the window; correct {traffic.origin(action)}, or "
            "set optional = true" + (f". The nearest action is {nearest!r}." if nearest else ".")
        )
    elsewhere = traffic.reader.counts(traffic.filter(action).between(None, None))
    if len(elsewhere):
        return (
            f"No requests in this window; its newest began {show_moment(max(elsewhere['last']))}."
        )
    if traffic.segment and traffic.scope.of(action).requests:
        return f"No request is selected by {traffic.origin(action)}; check its `where`."
    stored = traffic.reader.counts(REAL_TRAFFIC)
    if len(same := stored.filter(action=action)):
        return (
            "Its requests do not match the filters; they come from service "
            f"{listed(same['service'].unique().sort())}, "
            f"environment {listed(same['environment'].unique().sort())}."
        )
    nearest = nearest_name(action, stored["action"])
    return "It matches no traffic" + (f"; the nearest action is {nearest!r}." if nearest else ".")


def latest_differs(status: Status, sample: Sample) -> str | None:
    is_latest = sample.release == len(sample.releases) - 1
    lacks_slowest = status.budget.percentile == MAX and (sample.filter.is_sample or sample.bins)
    if not sample.releases or is_latest.all() or lacks_slowest:
        return None
    latest = judge(status.budget, sample[is_latest])
    if latest.verdict in (status.verdict, "no_data"):
        return None
    observed = show_value(latest.observed, status.budget.unit)
    return (
        f"The latest release, {sample.releases[-1]}, alone is {latest.verdict}: "
        f"{observed} over {counted(latest.requests, 'request')}."
    )

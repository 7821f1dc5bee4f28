"""The regressions that began in a window, each with an identity that lasts."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tailgate_analysis.change.causes.moved_spans import Requests, with_moved_spans
from tailgate_analysis.change.comparing import questions
from tailgate_analysis.change.difference import Question
from tailgate_analysis.change.matching.hours import at_same_hours
from tailgate_analysis.change.search.contrasts import with_id
from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.change.search.onsets import find_onsets
from tailgate_analysis.change.search.recovery import is_due_to_traffic
from tailgate_analysis.change.search.sentences import describe_finding
from tailgate_analysis.change.segments.locating import located
from tailgate_analysis.selection import ALL_STEP_VALUES, Sample, Traffic, load_sample
from tailgate_sql.read import Filter, equal, unless

MOST_ACTIONS = 50
FEWEST_REQUESTS = 100
MOST_REQUESTS = 100_000  # of an action; beyond that, a random part is searched

EARLIER_DAYS = timedelta(days=7)

_MOST_OF_EARLIER_DAYS = 60_000
_EARLIER = 5000  # requests before the window, so that an onset at its very start has a baseline
_SAME_ONSET = timedelta(minutes=5)
_MOMENT: Any = pl.Datetime("us", "UTC")
VIEW_SCHEMA = pl.Schema(
    {
        "action": pl.String,
        "percentile": pl.Float64,
        "started_at": _MOMENT,
        "release": pl.String,
        "change_ms": pl.Float64,
        "step": pl.String,
        "cause": pl.String,
        "breaks_budget": pl.Boolean,
        "id": pl.String,
        "metric": pl.String,
        "kind": pl.String,
        "baseline_ms": pl.Float64,
        "candidate_ms": pl.Float64,
        "low_ms": pl.Float64,
        "high_ms": pl.Float64,
        "tail_only": pl.Boolean,
        "recovered_at": _MOMENT,
        "summary": pl.String,
        "service": pl.String,
        "segment": pl.String,
    }
)
_IDENTITY_SCHEMA = pl.Schema(
    {
        "id": pl.String,
        "action": pl.String,
        "step": pl.String,
        "earliest": _MOMENT,
        "latest": _MOMENT,
    }
)


def search(traffic: Traffic) -> list[Finding]:
    budgeted = {line.action for line in traffic.budgets.lines}
    actions = sorted(traffic.action_names, key=lambda name: name not in budgeted)[:MOST_ACTIONS]
    found = [f for action in actions for f in _of_action(traffic, action, len(actions))]
    return _with_remembered_ids(traffic, found)


def searched(traffic: Traffic) -> Traffic:
    """A release's findings are sought among all releases."""
    if not traffic.selection.release:
        return traffic
    whole = replace(traffic.selection, release=None, since=traffic.selection.since or "all")
    return Traffic(traffic.source, whole)


def sides_of(traffic: Traffic, finding: Finding) -> tuple[Requests, Requests]:
    """The requests before and after it."""
    chosen = traffic.filter(finding.action)
    before = chosen.between(finding.baseline_from, finding.baseline_until)
    after = chosen.between(finding.candidate_from, finding.candidate_until)
    if finding.compared_with == "same_hours":
        before, after = at_same_hours(before, after)
    if finding.release is not None:
        before = before.where(unless(equal(release=finding.release)))
        after = after.where(release=finding.release)
    reader = traffic.reader
    return Requests(reader, before, reader.count(before)), Requests(
        reader, after, reader.count(after)
    )


def live(findings: Sequence[Finding]) -> list[Finding]:
    """Those that have not recovered, first the ones that break a budget."""
    still_open = (finding for finding in findings if finding.recovered_at is None)
    return sorted(still_open, key=lambda finding: not finding.breaks_budget)


def regressions_view(findings: Sequence[Finding]) -> pl.DataFrame:
    rows = [vars(f) | (vars(f.root_cause) if f.root_cause else {}) for f in findings]
    return pl.DataFrame(
        [{name: row.get(name) for name in VIEW_SCHEMA} for row in rows], VIEW_SCHEMA
    )


def identities(findings: Sequence[Finding]) -> pl.DataFrame:
    """What a server keeps, so that later searches give the same ids."""
    rows = [(f.id, f.action, _step(f), *_onset_range(f)) for f in findings if f.release is None]
    return pl.DataFrame(rows, _IDENTITY_SCHEMA, orient="row")


def _of_action(traffic: Traffic, action: str, actions: int) -> list[Finding]:
    asked = questions(traffic, action)
    sample = _with_earlier_requests(traffic, action)
    if len(sample) < FEWEST_REQUESTS:
        return []
    services: dict[str, str] = {}
    if len(sample.releases) > 1:
        sample, services = _in_order_of_release(traffic, sample)
    days = partial(_with_earlier_days, traffic, sample)
    since = traffic.scope.since
    found = (
        _detailed(traffic, finding, asked[0], sample.filter.is_sample)
        for finding in find_onsets(sample, asked, actions, days, services)
        if since is None or _is_news(finding, since)
    )
    return [finding for finding in found if finding]


def _is_news(finding: Finding, since: datetime) -> bool:
    is_alongside = finding.compared_with == "alongside"
    compared = finding.candidate_until if is_alongside else finding.candidate_from
    return max(compared, finding.recovered_at or since) > since


def _detailed(
    traffic: Traffic, finding: Finding, asked: Question, is_sampled: bool
) -> Finding | None:
    """With what only the store's spans and attributes can tell."""
    question = replace(asked, metric=finding.metric, percentile=finding.percentile)
    sides = sides_of(traffic, finding)
    if is_sampled:
        before, after = (side.count for side in sides)
        finding = replace(finding, baseline_requests=before, candidate_requests=after)
    finding = replace(finding, **vars(located(with_moved_spans(finding, *sides), question, *sides)))
    if finding.release and is_due_to_traffic(finding):
        if finding.compared_with == "alongside":  # it was only given the slower requests
            return None
        note = f"Release {finding.release} came then too, but the traffic explains the change."
        finding = with_id(replace(finding, release=None, kind="jump", notes=[*finding.notes, note]))
    return replace(finding, summary=describe_finding(finding))


def _in_order_of_release(traffic: Traffic, sample: Sample) -> tuple[Sample, dict[str, str]]:
    """The window cannot tell which of two that ran all through it is newer. Also their services."""
    known = traffic.remember("releases", lambda: traffic.reader.releases(Filter()))
    known = known.filter(pl.col("release").is_in(sample.releases))
    served = known.filter(pl.col("service").is_in(traffic.scope.counts["service"].implode()))
    names = tuple(dict.fromkeys([*known["release"], *sample.releases]))
    codes = np.array([*map(names.index, sample.releases), -1], np.int32)
    services = dict(served.select("release", "service").reverse().rows())
    return replace(sample, release=codes[sample.release], releases=names), services


def _with_earlier_days(traffic: Traffic, sample: Sample) -> Sample | None:
    chosen = replace(sample.filter, share=1)
    if chosen.since is None:
        return None
    chosen = chosen.between(chosen.since - EARLIER_DAYS, chosen.until)
    if not traffic.reader.count(chosen.between(chosen.since, sample.filter.since)):
        return None
    chosen = chosen.sampled(traffic.reader.count(chosen), _MOST_OF_EARLIER_DAYS)
    return load_sample(traffic.reader, chosen, ALL_STEP_VALUES)


def _with_earlier_requests(traffic: Traffic, action: str) -> Sample:
    reader, chosen, earlier = traffic.reader, traffic.filter(action), None
    if chosen.since:
        before = chosen.between(None, chosen.since)
        earlier = reader.requests(before, "started_at", order_by=["-started_at"], limit=_EARLIER)
    if earlier is None or earlier.is_empty():
        return traffic.detail(action, _most_of(traffic.readable(action)))
    wider = traffic.scope.changed_to(chosen.between(earlier.item(-1, 0), chosen.until), reader)
    part = wider.filter.sampled(count := wider.requests - wider.expired, _most_of(count))
    return load_sample(reader, part, ALL_STEP_VALUES, wider.releases(action))


def _most_of(count: int) -> int:
    return MOST_REQUESTS if count <= MOST_REQUESTS else MOST_REQUESTS * 6 // 10


def _with_remembered_ids(traffic: Traffic, findings: list[Finding]) -> list[Finding]:
    """An onset's estimate moves as requests arrive, so it takes the id of one that it overlaps."""
    unnamed = [finding for finding in findings if finding.release is None]
    if not unnamed:
        return findings
    remembered = traffic.reader.findings({each.action for each in unnamed}).rows(named=True)
    named = [finding for finding in findings if finding.release is not None]
    for finding in sorted(unnamed, key=lambda finding: finding.started_at):
        earliest, latest = _onset_range(finding)
        overlapping = (
            row
            for row in remembered
            if (row["action"], row["step"]) == (finding.action, _step(finding))
            and row["earliest"] <= latest
            and earliest <= row["latest"]
        )
        if match := next(overlapping, None):
            remembered.remove(match)
        named.append(replace(finding, id=match["id"]) if match else finding)
    return named


def _step(finding: Finding) -> str | None:
    return finding.root_cause.step if finding.root_cause else None


def _onset_range(finding: Finding) -> tuple[datetime, datetime]:
    slack = max(_SAME_ONSET, (finding.candidate_until - finding.baseline_from) / 50)
    return finding.started_at - slack, finding.candidate_from + slack

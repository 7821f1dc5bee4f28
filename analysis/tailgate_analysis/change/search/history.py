"""A window's regressions, with those that began before it and had not recovered by then."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import orjson
from pydantic import TypeAdapter

from tailgate_analysis.change.comparing import questions
from tailgate_analysis.change.search.findings import FEWEST_REQUESTS, search, searched, sides_of
from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.change.search.recovery import has_recovered
from tailgate_analysis.change.search.sentences import describe_finding
from tailgate_analysis.selection import ALL_STEP_VALUES, Sample, Traffic, load_sample
from tailgate_analysis.stats import percentile_estimate
from tailgate_analysis.text import listed, moment_at
from tailgate_analysis.verdicts import mostly_failed, statuses_of

SAME_EVENT = timedelta(minutes=30)

_LOOK_BACK = timedelta(days=30)
_MOST_LOOKED_BACK = 5  # actions
_MOST_KEPT = 200
_MOST_OF_A_SIDE = 20_000
_FEWEST_BEYOND = 20  # requests beyond the percentile, to tell a recovery by


def regressions(traffic: Traffic) -> list[Finding]:
    """Those still open first, then the newest. A selected release gives those that came with it."""
    if traffic.selection.release:
        releases = set(traffic.scope.counts["release"])
        return [f for f in regressions(searched(traffic)) if f.release in releases]
    found = search(traffic)
    found += list(_remembered(traffic, found))
    found += list(_behind_breaches(traffic, found))
    return sorted(found, key=lambda f: (f.recovered_at is not None, -f.started_at.timestamp()))


def why_none(traffic: Traffic) -> str:
    """What it means that nothing was found."""
    if any(traffic.readable(action) >= FEWEST_REQUESTS for action in traffic.action_names[:1]):
        if not (over := _in_breach(traffic)):
            return "No regression found."
        verb = "is" if len(over) == 1 else "are"
        return f"No regression found, but {listed(over, 3)} {verb} over budget."
    if traffic.scope.expired:
        return "Cannot tell: retention has left too few of these requests to search."
    return f"Too few requests to tell: an action needs {FEWEST_REQUESTS} or more."


def history(traffic: Traffic) -> list[Finding]:
    """What a server found in its usual windows, the newest first."""
    stored = traffic.reader.history()
    return (
        [_described(f) for f in TypeAdapter(list[Finding]).validate_json(stored)] if stored else []
    )


def other_findings(traffic: Traffic, shown: Sequence[Finding]) -> list[Finding]:
    return [each for each in history(traffic) if not _is_among(each, shown)]


def history_after(traffic: Traffic, findings: Sequence[Finding]) -> str | None:
    """The history to store, if these findings of the usual window change it."""
    known, since = history(traffic), traffic.scope.since
    # An open one that the window should have shown, and did not, was withdrawn.
    kept = [
        each
        for each in known
        if not _is_among(each, findings)
        and (each.recovered_at or not since or each.started_at < since)
    ]
    every = sorted([*findings, *kept], key=lambda each: each.started_at, reverse=True)
    every = sorted(every, key=lambda each: each.recovered_at is not None)[:_MOST_KEPT]
    if set(map(_outline, every)) == set(map(_outline, known)):
        return None
    return orjson.dumps(every, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _outline(finding: Finding) -> tuple[object, ...]:
    """What is worth a write, as the figures move a little with every request."""
    is_open = finding.recovered_at is None
    return finding.id, is_open, finding.breaks_budget, f"{finding.change_ms or 0:.1e}"


def _is_among(finding: Finding, others: Sequence[Finding]) -> bool:
    return any(
        other.id == finding.id
        or (
            other.action == finding.action
            and not (other.release and finding.release)
            and other.started_at - SAME_EVENT < finding.candidate_from
            and finding.started_at - SAME_EVENT < other.candidate_from
        )
        for other in others
    )


def _described(finding: Finding) -> Finding:
    return replace(finding, summary=describe_finding(finding))


def _remembered(traffic: Traffic, found: Sequence[Finding]) -> Iterator[Finding]:
    chosen, scope = traffic.selection, traffic.scope
    if chosen.where or chosen.load_run or chosen.environment or not (since := scope.since):
        return  # the history is of other requests, or the search has seen them all
    for each in other_findings(traffic, found):
        has_begun = not scope.until or each.started_at < scope.until
        if not has_begun or chosen.action not in (None, each.action):
            continue
        if each.recovered_at:
            if each.started_at < since < each.recovered_at:
                yield each
        elif not (recovered_at := _recovery(traffic, each)):
            yield each
        elif each.started_at < since:
            yield _described(replace(each, recovered_at=recovered_at))


def _recovery(traffic: Traffic, finding: Finding) -> datetime | None:
    """When the longest run of the newest requests began that is back at the old level.

    This is asked again with every few requests, so chance must hardly ever say yes.
    """
    length = round(_FEWEST_BEYOND * 100 / max(100 - finding.percentile, 0.2))
    newest = _newest(traffic, finding, min(8 * length, _MOST_OF_A_SIDE))
    if len(newest) < length:
        return None
    asked = questions(traffic, finding.action)[0]
    question = replace(asked, metric=finding.metric, percentile=finding.percentile)
    before, _ = sides_of(traffic, finding)
    some = before.filter.sampled(before.count, _MOST_OF_A_SIDE)
    baseline = load_sample(traffic.reader, some, ALL_STEP_VALUES)
    has_baseline = len(baseline) >= min(FEWEST_REQUESTS, finding.baseline_requests)  # by retention
    halfway = (finding.baseline_ms or 0) + (finding.change_ms or 0) / 2
    began, is_sure = None, False
    while length < 2 * len(newest):
        later, length = newest[-length:], 2 * length
        if not len(times := later.distribution(later.metric(finding.metric))):
            break
        level = percentile_estimate(times, finding.percentile)
        if level.value >= halfway or mostly_failed(later):
            break
        if has_baseline and not has_recovered(question, finding, baseline, later):
            break
        began = moment_at(later.started_us[0])
        is_sure |= level.high is not None and level.high < halfway
    return began if is_sure else None


def _newest(traffic: Traffic, finding: Finding, most: int) -> Sample:
    """Since its onset, as a window alone may never hold enough."""
    chosen = traffic.filter(finding.action).between(finding.candidate_from, traffic.scope.until)
    starts = traffic.reader.requests(chosen, "started_at", order_by=["-started_at"], limit=most)
    if len(starts):
        chosen = chosen.between(starts.item(-1, 0), chosen.until)
    return load_sample(traffic.reader, chosen, ALL_STEP_VALUES)


def _in_breach(traffic: Traffic) -> list[str]:
    over = (each.budget for each in statuses_of(traffic) if each.verdict == "breach")
    timed = (line for line in over if line.metric in ("duration", "ttft"))
    return list(dict.fromkeys(line.action for line in timed))


def _behind_breaches(traffic: Traffic, found: Sequence[Finding]) -> Iterator[Finding]:
    """For a breach that nothing explains, since no server may have been watching as it began."""
    since, until = traffic.scope.since, traffic.scope.until
    if not since or traffic.scope.load_run:
        return
    explained = {each.action for each in found if each.recovered_at is None}
    unexplained = [action for action in _in_breach(traffic) if action not in explained]
    for action in unexplained[:_MOST_LOOKED_BACK]:
        before = traffic.filter(action).between(since - _LOOK_BACK, since)
        if traffic.reader.count(before) >= FEWEST_REQUESTS:
            wider = replace(traffic.selection, action=action, since=before.since, until=until)
            for each in search(Traffic(traffic.source, wider)):
                if not each.recovered_at and each.started_at < since and not _is_among(each, found):
                    yield each

"""Finds the regressions in one action's requests, unaided.

A change usually shows far more clearly in one step than in the whole, so the steps' series are
searched too. Each change of level, and each new release, is then put to the same comparison as
any two releases, and only a regression of the action itself becomes a finding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from tailgate_analysis.change.causes.explanation import explained
from tailgate_analysis.change.difference import Question, difference, with_budget
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import TAIL, Shift, Signal, find_shifts
from tailgate_analysis.text import moment_at

_FALSE_ALARMS = 0.05
_SEARCHES = 5  # a server searches much the same data each minute: about this many are independent
_TAIL_PERCENTILE = 99.0
_MOST_STEPS = 12
_FEWEST_AFTER_RELEASE = 30
_FEWEST_AFTER_SHIFT = 80
_MOST_RELEASES = 30
_ROLLOUT = 0.2  # the share of traffic that a release must gain for a change to be its doing


@dataclass(frozen=True, order=True)
class _Edge:
    shift: Shift
    was_found: bool  # by the search, and not merely where a release began


def find_onsets(sample: Sample, asked: Sequence[Question], actions: int = 1) -> list[Finding]:
    """`asked` are the action's budgeted percentiles; `actions` are being searched in all."""
    tail_too = replace(asked[0], percentile=_TAIL_PERCENTILE, budget=None)
    if max(question.percentile for question in asked if question.metric == "duration") < 99:
        asked = [*asked, tail_too]
    edges = _edges(sample, asked, actions)
    untested = max(sum(not edge.was_found for edge in edges), 1) * actions * 2
    findings: list[Finding] = []
    baselines: dict[str, tuple[Question, Sample]] = {}
    level_from = 0
    for index, edge in enumerate(edges):
        before = sample[level_from : edge.shift.old_level_until]
        after = _stretch_after(sample, edges[index:])
        if not len(before) or after is None:
            continue
        tail = TAIL / len(asked) / (1 if edge.was_found else untested)
        strict = [replace(question, tail=tail) for question in asked]
        results = {question: difference(question, before, after) for question in strict}
        recovered = _note_recoveries(findings, baselines, after)
        if worse := [q for q, result in results.items() if result.verdict == "regression"]:
            question, finding = _finding(results, worse, sample, edge, before, after)
            if not any(_is_same_event(known, finding) for known in findings):
                findings.append(finding)
                baselines[finding.id] = question, before
        if worse or recovered or any(r.verdict == "improvement" for r in results.values()):
            level_from = edge.shift.new_level_from
    return findings


def _edges(sample: Sample, asked: Sequence[Question], actions: int) -> list[_Edge]:
    shifts = find_shifts(list(_signals(sample, asked)), _FALSE_ALARMS / actions / _SEARCHES)
    codes, rows = np.unique(sample.release, return_index=True)
    unclaimed = {int(row) for row in np.sort(rows[codes >= 0])[-_MOST_RELEASES:]} - {0}
    edges = []
    for shift in shifts:
        nearest = min(unclaimed, key=lambda row: abs(row - shift.first), default=None)
        is_jump = shift.first == shift.last
        if is_jump and nearest is not None and abs(nearest - shift.first) <= shift.leeway:
            unclaimed.remove(nearest)
            shift = Shift(nearest, nearest, 0)
        edges.append(_Edge(shift, True))
    on_a_ramp = {row for row in unclaimed for s in shifts if s.first <= row < s.last}
    return sorted(edges + [_Edge(Shift(row, row, 0), False) for row in unclaimed - on_a_ramp])


def _signals(sample: Sample, asked: Sequence[Question]) -> Iterator[Signal]:
    for question in asked:
        yield Signal(np.nan_to_num(sample.metric(question.metric)), question.percentile)
    means = sample[:: len(sample) // 20_000 + 1].step_means() if len(sample) else {}
    for step in sorted(means, key=lambda step: (-means[step], step))[:_MOST_STEPS]:
        times = np.nan_to_num(sample.step(step))
        yield from (Signal(times, None), Signal(times, _TAIL_PERCENTILE))
    # A queue follows its load only loosely, but the load itself shows when it changed.
    yield Signal(np.diff(sample.started_us, prepend=sample.started_us[:1]).astype(float), None)


def _stretch_after(sample: Sample, edges: Sequence[_Edge]) -> Sample | None:
    """Up to the next edge. A change that was found lasts through releases, up to the next one."""
    edge, *later = edges
    start = edge.shift.new_level_from
    end = next(
        (e.shift.old_level_until for e in later if e.was_found or not edge.was_found), len(sample)
    )
    fewest = _FEWEST_AFTER_SHIFT if edge.shift.leeway else _FEWEST_AFTER_RELEASE
    return sample[start:end] if end - start >= fewest else None


def _finding(
    results: dict[Question, Comparison],
    worse: list[Question],
    sample: Sample,
    edge: _Edge,
    before: Sample,
    after: Sample,
) -> tuple[Question, Finding]:
    """One event is one finding, at the first percentile that breaks a budget or shows its size."""
    judged = {
        question: with_budget(results[question], question, before, after) for question in worse
    }
    largest = max(_factor(results[question]) for question in worse)
    sizeable = next(q for q in worse if _factor(results[q]) >= largest / 3)
    question = next((q for q in worse if judged[q].breaks_budget), sizeable)
    comparison = explained(judged[question], (before, after), (before, after))
    is_ramp = edge.shift.last > edge.shift.first
    release = _release_behind(sample, edge.shift)
    started_at = moment_at(sample.started_us[edge.shift.first])
    step = comparison.root_cause.step if comparison.root_cause else None
    event = (
        (question.action, release) if release else (question.action, step, f"{started_at:%F %R}")
    )
    others = [r for q, r in results.items() if q.metric == "duration" and q.percentile < 99]
    rose_by_half_as_much = any(2 * (r.change_ms or 0) > (comparison.change_ms or 0) for r in others)
    return question, Finding(
        **vars(comparison),
        id=sha256(repr(event).encode(errors="replace")).hexdigest()[:12],
        kind="release" if release else "creep" if is_ramp else "jump",
        started_at=started_at,
        release=release,
        tail_only=question.percentile >= 99 and bool(others) and not rose_by_half_as_much,
        baseline_from=moment_at(before.started_us[0]),
        baseline_until=moment_at(before.started_us[-1] + 1),
        candidate_from=moment_at(after.started_us[0]),
        candidate_until=moment_at(after.started_us[-1] + 1),
    )


def _factor(rise: Comparison) -> float:
    return (rise.change_ms or 0) / max(rise.baseline_ms or 0, 1e-9)


def _release_behind(sample: Sample, shift: Shift) -> str | None:
    """The release whose share of traffic grew across the shift: by appearing, or in a rollout."""
    reach = max(2 * shift.leeway, 200)
    sides = (
        sample.release[max(shift.first - reach, 0) : shift.first],
        sample.release[shift.last :][:reach],
    )
    was, now = (
        np.bincount(side + 1, minlength=len(sample.releases) + 1)[1:] / max(len(side), 1)
        for side in sides
    )
    if not shift.leeway:
        return sample.releases[int(sample.release[shift.first])]
    # A slow creep passes many releases, and is the doing of none unless it ends with its rollout.
    settled = sample.release[shift.first : shift.last]
    is_rollout = not settled.size or np.count_nonzero(np.diff(settled)) > len(settled) / 10
    gains = now - was
    return (
        sample.releases[int(gains.argmax())]
        if is_rollout and gains.max(initial=0) > _ROLLOUT
        else None
    )


def _is_same_event(known: Finding, finding: Finding) -> bool:
    """A rollout's later stages, or a creep's further rise."""
    if known.id == finding.id:
        return True
    is_continued = "creep" in (known.kind, finding.kind) and finding.release is None
    return is_continued and known.recovered_at is None and known.root_cause == finding.root_cause


def _note_recoveries(
    findings: list[Finding], baselines: dict[str, tuple[Question, Sample]], after: Sample
) -> bool:
    """Close each finding of whose rise less than half is left, and too little to count."""
    recovered = False
    for index, finding in enumerate(findings):
        if finding.recovered_at is None:
            question, baseline = baselines[finding.id]
            left = difference(question, baseline, after)
            is_small = left.change_ms is not None and left.change_ms < (finding.change_ms or 0) / 2
            if is_small and left.verdict != "regression" and not left.notes:
                at = moment_at(after.started_us[0])
                findings[index], recovered = replace(finding, recovered_at=at), True
    return recovered

"""Finds the regressions in one action's requests, unaided.

Releases that ran side by side are compared first. Then each change of level, and each new release,
is held against what came before it. Only a regression of the action itself becomes a finding.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tailgate_analysis.change.difference import Question
from tailgate_analysis.change.matching.hours import FEWEST_ALONGSIDE, between, length_us
from tailgate_analysis.change.search.contrasts import Contrast
from tailgate_analysis.change.search.edges import TAIL_PERCENTILE, Edge, Series, release_behind
from tailgate_analysis.change.search.model import Finding
from tailgate_analysis.change.search.other_days import OtherDays
from tailgate_analysis.change.search.recovery import Open, is_due_to_traffic
from tailgate_analysis.change.search.side_by_side import overlaps, slower_alongside
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import DAY_US, TAIL

_FEWEST_AFTER_RELEASE = 30
_FEWEST_AFTER_SHIFT = 80
_ALONGSIDE = 0.3  # of the requests


def find_onsets(
    sample: Sample,
    asked: Sequence[Question],
    actions: int = 1,
    with_earlier_days: Callable[[], Sample | None] = lambda: None,
    services: Mapping[str, str] | None = None,
) -> list[Finding]:
    """`asked` are the action's budgeted percentiles; `actions` are being searched in all.

    `with_earlier_days` loads the sample's days and those before them, if the store has any.
    """
    if max(question.percentile for question in asked if question.metric == "duration") < 99:
        asked = [*asked, replace(asked[0], percentile=TAIL_PERCENTILE, budget=None)]
    side_by_side = list(overlaps(sample, services or {}))
    strict = _at(asked, TAIL / max(len(side_by_side), 1) / actions / 2)
    slower = [(each, slower_alongside(sample, each, strict)) for each in side_by_side]
    canaries = [event.finding for _, event in slower if event]
    if canaries:
        sample = sample[~np.any([each.rows for each, event in slower if event], axis=0)]
    series, days = Series(sample, asked, actions), None
    # Within a few hours, a daily cycle can make a change appear, but hardly hide one.
    if (edges := series.edges()) or length_us(sample) > DAY_US / 6:
        if length_us(history := with_earlier_days() or sample) > DAY_US:
            days = OtherDays(history, series.remove_daily_cycle(history))
        if days and days.has_cycle:
            edges = series.edges()
    return _merged(canaries, _over_time(sample, edges, asked, actions, days))


def _at(asked: Sequence[Question], tail: float) -> list[Question]:
    return [replace(question, tail=tail / len(asked)) for question in asked]


def _over_time(
    sample: Sample,
    edges: Sequence[Edge],
    asked: Sequence[Question],
    actions: int,
    days: OtherDays | None,
) -> list[Finding]:
    untested = max(sum(not edge.was_found for edge in edges), 1) * actions * 2
    events: list[Open] = []
    level_from = level_since_us = 0
    for index, edge in enumerate(edges):
        before = sample[level_from : edge.shift.old_level_until]
        after = _stretch_after(sample, edges[index:])
        if not len(before) or after is None:
            continue
        strict = _at(asked, TAIL / (1 if edge.was_found else untested))
        recovered = _note_recoveries(events, after, days)
        contrast, release = _of_release(sample, edge, Contrast(before, after))
        if days:
            contrast = days.contrast(contrast, strict[0], level_since_us)
        results = contrast.results(strict)
        began, creeps = int(sample.started_us[edge.shift.first]), edge.shift.last > edge.shift.first
        found = contrast.finding(results, began, release, creeps=creeps)
        is_usual = found and days and is_due_to_traffic(found[1]) and days.had(after, found[0])
        if found and not is_usual:
            _note_event(events, Open(*found, contrast))
        if (
            found
            or recovered
            or any(r.comparison.verdict == "improvement" for r in results.values())
        ):
            level_from = edge.shift.new_level_from
            # The days before a quiet weekend are still those to compare Monday with.
            if contrast.has_same_load and not recovered:
                level_since_us = int(sample.started_us[level_from])
    return [event.finding for event in events]


def _stretch_after(sample: Sample, edges: Sequence[Edge]) -> Sample | None:
    """Up to the next edge. A change that was found lasts through releases, up to the next one."""
    edge, *later = edges
    start = edge.shift.new_level_from
    end = next(
        (e.shift.old_level_until for e in later if e.was_found or not edge.was_found), len(sample)
    )
    fewest = _FEWEST_AFTER_SHIFT if edge.shift.leeway else _FEWEST_AFTER_RELEASE
    return sample[start:end] if end - start >= fewest else None


def _of_release(sample: Sample, edge: Edge, pooled: Contrast) -> tuple[Contrast, str | None]:
    """Where a release is behind the edge, its own requests against the others' before it."""
    before, after = pooled.baseline, pooled.candidate
    if (code := release_behind(sample, edge.shift)) is None:
        return pooled, None
    others, own = before[before.release != code], after[after.release == code]
    # One that still shares the traffic with the older ones has been compared with them already.
    still_old = np.isin(after.release, np.unique(others.release[others.release >= 0])).sum()
    is_alongside = still_old >= max(FEWEST_ALONGSIDE, _ALONGSIDE * len(after))
    if is_alongside or not len(others) or len(own) < _FEWEST_AFTER_RELEASE:
        return pooled, None
    return Contrast(others, own, pooled=(before, after)), sample.releases[code]


def _note_event(events: list[Open], event: Open) -> None:
    """A busy day is one finding, with the figures of its worst hours."""
    new = event.finding
    for index, each in enumerate(events):
        known = each.finding
        if _is_same_event(known, new):
            return
        is_load = is_due_to_traffic(known) and is_due_to_traffic(new)
        if is_load and known.recovered_at is None and known.root_cause == new.root_cause:
            if (new.change_ms or 0) > (known.change_ms or 0):
                worst = replace(new, id=known.id, started_at=known.started_at)
                events[index] = replace(each, finding=worst)
            return
    events.append(event)


def _is_same_event(known: Finding, finding: Finding) -> bool:
    """A rollout's later stages, or a creep's further rise."""
    if known.id == finding.id:
        return True
    is_continued = "creep" in (known.kind, finding.kind) and finding.release is None
    return is_continued and known.recovered_at is None and known.root_cause == finding.root_cause


def _note_recoveries(events: list[Open], after: Sample, days: OtherDays | None) -> bool:
    recovered = False
    for index, event in enumerate(events):
        if event.finding.recovered_at is not None:
            continue
        matched = None
        if days and days.has_cycle:
            onset_us = event.contrast.candidate.started_us[0]
            since = min(event.contrast.baseline.started_us[0], onset_us - DAY_US)
            earlier = between(days.sample, since - DAY_US / 2, onset_us)
            matched = days.same_hours(earlier, after, event.question)
        if event.has_recovered_in(after, matched.baseline if matched else None):
            events[index], recovered = replace(event, finding=event.recovered(after)), True
    return recovered


def _merged(canaries: list[Finding], later: list[Finding]) -> list[Finding]:
    """A canary that went on to take all the traffic is one finding, with the surer figures."""

    def margin(finding: Finding) -> float:
        return (finding.change_ms or 0) - (finding.low_ms or 0)

    found = {finding.id: finding for finding in canaries}
    for finding in later:
        if canary := found.get(finding.id):
            surer = min(canary, finding, key=margin)
            finding = replace(
                surer, started_at=canary.started_at, recovered_at=finding.recovered_at
            )
        found[finding.id] = finding
    return list(found.values())

"""Splits a regression into a change of mix and a change within segments, and names the segment."""

from dataclasses import replace

import numpy as np

from tailgate_analysis.change.causes.explanation import explained
from tailgate_analysis.change.causes.moved_spans import Requests
from tailgate_analysis.change.difference import Question, difference
from tailgate_analysis.change.matching.steps import StepTimes, judged, work_that_moved
from tailgate_analysis.change.model import Comparison, RootCause, SegmentChange
from tailgate_analysis.change.segments.confined import confinement
from tailgate_analysis.change.segments.labels import FEWEST_IN_SEGMENT, load_keys
from tailgate_analysis.change.segments.shifted import Mix, shifted_mix
from tailgate_analysis.selection import STEP_VALUE, Sample

_NOTABLE = 0.2  # of the change


def located(
    comparison: Comparison,
    question: Question,
    baseline: Requests,
    candidate: Requests,
    *,
    may_be_mix: bool = True,
) -> Comparison:
    root = comparison.root_cause
    is_small = min(baseline.count, candidate.count) < 2 * FEWEST_IN_SEGMENT
    if comparison.verdict != "regression" or root is None or is_small:
        return comparison
    sides, keys = load_keys(baseline, candidate)
    if not keys or not all(sides):
        return comparison
    mix = shifted_mix(sides, keys, question.metric) if may_be_mix else None
    if mix and (found := _with_mix(comparison, root, question, sides, mix)):
        return found
    times = [np.nan_to_num(side.step(root.step, STEP_VALUE[question.metric])) for side in sides]
    if not (only := confinement(sides, keys, times)):
        return comparison
    shares = only.baseline_share, only.candidate_share
    return replace(
        comparison,
        root_cause=replace(root, segment=only.segment),
        segment=SegmentChange(
            only.segment,
            "confined",
            *shares,
            0,
            comparison.change_ms or 0,
            only.baseline_ms,
            only.candidate_ms,
        ),
    )


def _with_mix(
    comparison: Comparison, root: RootCause, question: Question, sides: list[Sample], mix: Mix
) -> Comparison | None:
    change = comparison.change_ms or 0
    whole = difference(question, *sides).change_ms or 0
    times = StepTimes(question.metric, *mix.alike)
    moved = times.moved(question.tail) if times.is_enough else {}
    result = judged(
        question, mix.alike[0], mix.alike[1], times, work_that_moved(moved, same_load=True)
    )
    within = result.comparison
    if within.change_ms is None or whole <= 0:
        return None
    part = min(1 - within.change_ms / whole, 1)
    shares = mix.baseline_share, mix.candidate_share
    segment = SegmentChange(mix.segment, "mix", *shares, part * change, (1 - part) * change)
    if within.verdict == "regression":
        own = explained(within, sides, mix.alike, result.steps).root_cause
        # Slower requests fill a queue for everyone, which is the mix's doing too.
        if own is None or any(
            step.behind or step.cause == "more_load"
            for step in comparison.steps
            if step.step == own.step
        ):
            own = None
        if own or part < 1 / 2:
            root = own if own and own.step != root.step else root
            found = replace(comparison, root_cause=root, segment=segment)
            return found if part >= _NOTABLE else None
    elif part < 1 / 2:
        return None
    cause = "traffic_mix" if mix.is_excuse else root.cause
    named = replace(root, cause=cause, segment=mix.segment)
    return replace(comparison, root_cause=named, segment=segment)

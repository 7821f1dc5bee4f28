"""Compares two releases or two ranges of time, action by action."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby

import numpy as np

from tailgate_analysis.change.cases import likely_key, nothing_to_pair, shared_cases
from tailgate_analysis.change.causes.explanation import explained
from tailgate_analysis.change.causes.moved_spans import Requests, with_moved_spans
from tailgate_analysis.change.difference import Question, difference, with_budget
from tailgate_analysis.change.matching.baselines import Alike, like_with_like
from tailgate_analysis.change.measuring import Measured, Subject, measure
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.change.segments.locating import located
from tailgate_analysis.change.sentences import describe_comparison
from tailgate_analysis.selection import MOST_EXACT, STEP_VALUE, Sample, Selection, Source, Traffic
from tailgate_analysis.stats import Distribution, Signal, find_shifts
from tailgate_analysis.text import counted, listed
from tailgate_analysis.verdicts import unsteady
from tailgate_budgets import TailgateError

MOST_WITHOUT_BUDGET = 100  # actions

_SAMPLED = f"This is from a random sample of up to {MOST_EXACT:,} a side; --exact reads them all."
_WORST_FIRST = ("regression", "unclear", "improvement", "no_change")


def side(source: Source, selection: Selection, typed: str) -> Traffic:
    """The requests of a release, or of a range written `FROM..TO` with either end left open.

    `run:NAME` is a load run.
    """
    if typed.startswith("run:"):
        return Traffic(source, replace(selection, load_run=typed.removeprefix("run:")))
    since, is_range, until = typed.partition("..")
    if not is_range:
        return Traffic(source, replace(selection, release=typed, ends_now=False))
    return Traffic(
        source, replace(selection, since=since.strip() or "all", until=until.strip() or "now")
    )


def sides(
    source: Source, selection: Selection, baseline: str, candidate: str
) -> tuple[Traffic, Traffic]:
    """Both in one environment, unless the selection says otherwise."""
    after = side(source, selection, candidate)
    environment = selection.environment or after.scope.environment
    before = side(source, replace(selection, environment=environment), baseline)
    if not before.scope.requests:
        before = side(source, selection, baseline)
    if before.scope.filter == after.scope.filter or (
        before.scope.requests and before.scope.counts.equals(after.scope.counts)
    ):
        raise TailgateError(f"{baseline} and {candidate} are the same requests; name another side")
    return before, after


def compare(
    baseline: Traffic,
    candidate: Traffic,
    metric: str | None = None,
    percentile: float | None = None,
    most_actions: int | None = None,
    pair_by: str | None = None,
) -> list[Comparison]:
    """Worst first. By default at each budgeted percentile of duration and ttft, or else at p95.

    Unless one percentile is asked for, the centre is tested too: by pairs, or else at the median.
    """
    if pair_by is not None and not pair_by.strip():
        raise TailgateError("--pair-by is empty; give an attribute, such as test.case.name")
    actions = _compared(baseline, candidate)[:most_actions]
    if not actions:
        raise TailgateError(
            f"neither side has requests to compare. {' '.join(baseline.scope.notes)}"
        )
    for traffic in (both := (baseline, candidate)):
        traffic.scope.require_stored("compare")
    asked = [questions(candidate, action, metric, percentile) for action in actions]
    with_centre = percentile is None or pair_by is not None
    alike = {action: _alike(both, action) for action in actions}
    subjects = [
        each
        for own in asked
        for each in _subjects(own, both, alike[own[0].action], with_centre, pair_by)
    ]
    if pair_by and not any(each.cases for each in subjects):
        raise nothing_to_pair(both, pair_by)
    results = [_compare(each, alike[each.question.action]) for each in measure(subjects)]
    return sorted(results, key=lambda result: _WORST_FIRST.index(result.verdict))


def _compared(baseline: Traffic, candidate: Traffic) -> list[str]:
    """Those with a budget and the busiest of the others, busiest first."""
    names = dict.fromkeys([*candidate.action_names, *baseline.action_names])
    budgeted = {line.action for line in candidate.budgets.lines}
    kept = budgeted.union([name for name in names if name not in budgeted][:MOST_WITHOUT_BUDGET])
    return [name for name in names if name in kept]


def left_out(baseline: Traffic, candidate: Traffic) -> int:
    """How many actions are too rare to be compared."""
    every = {*baseline.action_names, *candidate.action_names}
    return len(every) - len(_compared(baseline, candidate))


def describe_left_out(count: int) -> str:
    return (
        f"{counted(count, 'rarer action')} without a budget {'was' if count == 1 else 'were'} not "
        "compared; name one with --action, or give it a budget."
    )


def questions(
    traffic: Traffic, action: str, metric: str | None = None, percentile: float | None = None
) -> list[Question]:
    if metric not in (None, *STEP_VALUE):
        raise TailgateError(f"cannot compare {metric!r}; choose one of {listed(STEP_VALUE)}")
    if percentile is not None and not 0 < percentile < 100:
        raise TailgateError(
            f"{percentile:g} is no percentile; give one between 0 and 100, such as 95"
        )
    budgets, least = traffic.budgets, traffic.declarations.min_regression
    metrics = [metric or "duration"]
    if not metric and budgets.own(action, "ttft"):
        metrics.append("ttft")
    return [
        Question(action, name, rank, budgets.line_at(action, name, rank), least)
        for name in metrics
        for rank in ([percentile] if percentile else budgets.percentiles(action, name))
    ]


def compare_samples(
    question: Question, baseline: Sample, candidate: Sample, details: Sequence[Sample] = ()
) -> Comparison:
    """`details` are parts of the two sides with their steps, where those come without."""
    both = baseline, candidate
    return _described(Measured(question, difference(question, *both), both), details)


def _described(measured: Measured, details: Sequence[Sample]) -> Comparison:
    question, comparison = measured.question, measured.comparison
    baseline, candidate = measured.samples
    comparison = with_budget(
        explained(comparison, (baseline, candidate), details or (baseline, candidate)),
        question,
        baseline,
        candidate,
    )
    notes = [
        f"In the {name}: {note}"
        for name, sample in (("baseline", baseline), ("candidate", candidate))
        if not comparison.paired_by and (note := _unsteady(question, sample))
    ]
    return replace(
        comparison, notes=comparison.notes + notes, summary=describe_comparison(comparison)
    )


def _alike(sides: tuple[Traffic, Traffic], action: str) -> Alike:
    with ThreadPoolExecutor(2) as pool:  # DuckDB and NumPy both let go of the interpreter
        list(pool.map(lambda side: side.sample(action, MOST_EXACT), sides))
    return like_with_like(*sides, action)


def _subjects(
    asked: Sequence[Question],
    sides: Sequence[Traffic],
    alike: Alike,
    with_centre: bool,
    pair_by: str | None,
) -> list[Subject]:
    """One action's questions, by metric."""
    cases = shared_cases(sides, asked[0].action, pair_by) if with_centre else None
    by_metric = groupby(asked, lambda question: question.metric)
    return [Subject(list(own), alike.samples, cases, with_centre) for _, own in by_metric]


def _compare(measured: Measured, alike: Alike) -> Comparison:
    action, sides = measured.question.action, alike.sides
    with ThreadPoolExecutor(2) as pool:
        details = list(pool.map(lambda side: side.detail(action), sides))
    has_steps = all(sample.steps for sample in measured.samples)
    comparison = _described(measured, () if has_steps else details)
    is_open = comparison.verdict == "unclear" and comparison.centre and not comparison.paired_by
    if is_open and (key := likely_key(sides, action)):
        hint = f"If both sides ran the same cases, `--pair-by {key}` needs far fewer requests."
        comparison = replace(comparison, notes=[*comparison.notes, hint])
    before, after = (
        Requests(side.reader, side.filter(action), side.readable(action)) for side in sides
    )
    comparison = with_moved_spans(comparison, before, after)
    if not comparison.paired_by:
        may_be_mix = not alike.is_weighted  # or else the mix would be blamed a second time
        comparison = located(comparison, measured.question, before, after, may_be_mix=may_be_mix)
        comparison = replace(comparison, notes=[*comparison.notes, *alike.notes])
    if any(sample.filter.is_sample for sample in alike.samples):
        comparison = replace(
            comparison,
            baseline_requests=before.count,
            candidate_requests=after.count,
            more_requests=None,
            notes=[_SAMPLED, *comparison.notes],
        )
    return replace(comparison, summary=describe_comparison(comparison))


def _unsteady(question: Question, sample: Sample) -> str | None:
    values = sample.metric(question.metric)
    distribution = Distribution(values, sample.weights)
    if not (shifts := find_shifts([Signal(distribution.values, question.percentile)])):
        return None
    return unsteady(distribution, question.percentile, shifts, sample.started_us[~np.isnan(values)])

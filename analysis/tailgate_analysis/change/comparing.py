"""Compares two releases or two ranges of time, action by action."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from tailgate_analysis.change.causes.explanation import explained
from tailgate_analysis.change.causes.moved_spans import Requests, with_moved_spans
from tailgate_analysis.change.difference import Question, difference, tail_for, with_budget
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.change.sentences import describe_comparison
from tailgate_analysis.selection import STEP_VALUE, Sample, Selection, Source, Traffic
from tailgate_analysis.stats import Distribution, Signal, find_shifts
from tailgate_analysis.text import listed
from tailgate_analysis.verdicts import unsteady
from tailgate_budgets import TailgateError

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
) -> list[Comparison]:
    """Worst first. By default at each budgeted percentile of duration and ttft, or else at p95."""
    actions = list(dict.fromkeys([*candidate.action_names, *baseline.action_names]))[:most_actions]
    if not actions:
        raise TailgateError(
            f"neither side has requests to compare. {' '.join(baseline.scope.notes)}"
        )
    asked = [q for action in actions for q in questions(candidate, action, metric, percentile)]
    tail = tail_for(sum(q.action in baseline.action_names for q in asked))
    results = [_compare(replace(q, tail=tail), baseline, candidate) for q in asked]
    return sorted(results, key=lambda result: _WORST_FIRST.index(result.verdict))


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
    comparison = difference(question, baseline, candidate)
    comparison = with_budget(
        explained(comparison, (baseline, candidate), details or (baseline, candidate)),
        question,
        baseline,
        candidate,
    )
    notes = [
        f"In the {name}: {note}"
        for name, sample in (("baseline", baseline), ("candidate", candidate))
        if (note := _unsteady(question, sample))
    ]
    return replace(
        comparison, notes=comparison.notes + notes, summary=describe_comparison(comparison)
    )


def _compare(question: Question, *sides: Traffic) -> Comparison:
    action = question.action
    with ThreadPoolExecutor(2) as pool:  # DuckDB and NumPy both let go of the interpreter
        baseline, candidate = pool.map(lambda side: side.sample(action), sides)
        details = list(pool.map(lambda side: side.detail(action), sides))
    comparison = compare_samples(question, baseline, candidate, details)
    before, after = (
        Requests(side.reader, side.filter(action), side.count(action)) for side in sides
    )
    return with_moved_spans(comparison, before, after)


def _unsteady(question: Question, sample: Sample) -> str | None:
    values = sample.metric(question.metric)
    distribution = Distribution(values, sample.weights)
    if not (shifts := find_shifts([Signal(distribution.values, question.percentile)])):
        return None
    return unsteady(distribution, question.percentile, shifts, sample.started_us[~np.isnan(values)])

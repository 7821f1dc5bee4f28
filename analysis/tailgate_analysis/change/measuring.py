"""Every test of one metric of an action: its percentiles, and its centre."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tailgate_analysis.change.cases import Cases
from tailgate_analysis.change.difference import Question, difference, tail_for
from tailgate_analysis.change.model import Centre, Comparison
from tailgate_analysis.change.paired import paired_difference
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import TAIL

_MEDIAN = 50.0
# Shares of the percentile that is tested.
_QUICK = 0.05
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Subject:
    """One metric of one action, on both sides."""

    questions: Sequence[Question]  # one for each percentile
    samples: Sequence[Sample]
    cases: Cases | None = None
    with_centre: bool = True


@dataclass(frozen=True)
class Measured:
    """A comparison that has no steps or summary yet, and the requests that it is of."""

    question: Question
    comparison: Comparison
    samples: Sequence[Sample]


def measure(subjects: Sequence[Subject]) -> list[Measured]:
    """If nothing changed, the chance of any `regression` is 5% or less.

    The centres share half of that. The percentiles may show their usual intervals, unless the
    only regressions are ones that would not stand with the other half alone.
    """
    known = [each for each in subjects if len(each.samples[0])]
    percentiles = max(sum(len(each.questions) for each in known), 1)
    centres = sum(each.with_centre for each in known)
    usual, strict = tail_for(percentiles), TAIL / percentiles

    def at(tail: float) -> list[Measured]:
        return [
            row
            for each in subjects
            for row in _measure(each, strict / 2 if each.cases else tail, TAIL / max(centres, 1))
        ]

    def has_regression(rows: list[Measured]) -> bool:
        return any(row.comparison.verdict == "regression" for row in rows)

    found = at(usual)
    if not centres or strict == usual or not has_regression(found):
        return found
    stands = (
        row.question.tail != usual
        or difference(replace(row.question, tail=strict), *row.samples).verdict == "regression"
        for row in found
        if has_regression([row])
    )
    return found if any(stands) else at(strict)


def _measure(subject: Subject, tail: float, centre_tail: float) -> list[Measured]:
    samples = subject.cases.samples if subject.cases else subject.samples
    asked = [replace(question, tail=tail) for question in subject.questions]
    rows = [Measured(each, difference(each, *samples), samples) for each in asked]
    if not subject.with_centre:
        return rows
    middle = replace(asked[0], percentile=_MEDIAN, budget=None, tail=centre_tail)
    if subject.cases:
        centre = Measured(middle, *paired_difference(middle, subject.cases))
        # A few dozen cases leave any high percentile unclear, and the pairs say more.
        rows = [centre, *(row for row in rows if row.comparison.verdict != "unclear")]
    else:
        centre = _typical(middle, samples, rows[0].comparison.baseline_ms or 0)
        slower = {row.question.percentile for row in rows if row.comparison.verdict == "regression"}
        if centre.comparison.verdict == "regression" and not slower:
            rank = centre.question.percentile
            rows = [centre, *(row for row in rows if row.question.percentile != rank)]
    shared = centre.comparison.centre
    return [replace(row, comparison=replace(row.comparison, centre=shared)) for row in rows]


def _typical(question: Question, samples: Sequence[Sample], tail_ms: float) -> Measured:
    """The median, or that of the slower requests if most are as quick as a cache hit."""
    median = _of_successes(question, samples)
    before, rise = median.comparison.baseline_ms, median.comparison.high_ms
    if before is None or rise is None or before >= _QUICK * tail_ms or rise > _NEGLIGIBLE * tail_ms:
        return median
    baseline = median.samples[0]
    times = baseline.metric(question.metric)
    quick = baseline.weight[times < _QUICK * tail_ms].sum() / baseline.weight[times >= 0].sum()
    return _of_successes(replace(question, percentile=float(int(50 + 50 * quick))), samples)


def _of_successes(question: Question, samples: Sequence[Sample]) -> Measured:
    """Fast failures would pull it down."""
    is_whole = all(each.succeeded.all() for each in samples)
    samples = samples if is_whole else [each[each.succeeded] for each in samples]
    found = difference(question, *samples)
    notes = [] if is_whole else ["These figures are of the successful requests alone."]
    return Measured(question, replace(found, centre=Centre.of(found), notes=notes), samples)

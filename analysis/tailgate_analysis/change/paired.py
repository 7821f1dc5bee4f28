"""The change between two runs of the same test cases, each compared with itself."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tailgate_analysis.change.cases import Cases
from tailgate_analysis.change.difference import Question, settled
from tailgate_analysis.change.model import Centre, Comparison
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import FEWEST_PAIRS, outlying_cases, paired_estimate
from tailgate_analysis.text import counted, listed

_MUCH_SLOWER = 0.25
_SUSPICIOUS = 0.125  # the chance of three slower cases and no faster one
_MORE_FAILURES = 0.05
_MOST_NAMED = 5
_SHORTEST_MS = 1e-3


def paired_difference(question: Question, cases: Cases) -> tuple[Comparison, Sequence[Sample]]:
    """With the requests that its figures are of. Only successful ones are paired."""
    usable = [each.succeeded & ~np.isnan(each.metric(question.metric)) for each in cases.samples]
    pairs = _pairs(question.metric, cases)
    present, case = np.unique(pairs["case"].to_numpy(), return_inverse=True)

    def of(chosen: Sequence[int]) -> tuple[Comparison, Sequence[Sample]]:
        samples = [
            sample[rows & np.isin(places, chosen)]
            for sample, rows, places in zip(cases.samples, usable, cases.of_request, strict=True)
        ]
        found = replace(
            _typical(question, pairs.filter(pl.col("case").is_in(chosen))),
            paired_by=cases.key,
            cases=len(present),
            baseline_requests=len(samples[0]),
            candidate_requests=len(samples[1]),
            notes=cases.notes,
        )
        return found, samples

    whole, samples = of(present.tolist())
    if whole.verdict == "regression":
        return whole, samples
    if len(pairs) >= FEWEST_PAIRS:
        least = math.log1p(max(_MUCH_SLOWER, question.least_change))
        # Its two tests share the half of the tail that the percentiles give up.
        found = outlying_cases(pairs["change"].to_numpy(), case, least, question.tail / 4)
        sure = list(found.changes) if found.chance <= question.tail / 4 else found.repeated
        names = {each: cases.names[present[each]] for each in found.changes}
        if sure:
            part, samples = of(present[sure].tolist())
            # They were picked for being slow, so no interval of theirs would be honest.
            part = replace(part, low_ms=None, high_ms=None, more_requests=None, centre=whole.centre)
            return replace(
                part, verdict="regression", slower_cases=[names[c] for c in sure]
            ), samples
        if names:
            sizes = (f"{names[c]} ({math.exp(change):.2g}×)" for c, change in found.changes.items())
            note = (
                f"{counted(len(names), 'case')} took far longer, which a stall could explain: "
                f"{listed(sizes, _MOST_NAMED)}. Run each case three times on each side to tell."
            )
            matters = found.net >= question.least_change or found.chance <= _SUSPICIOUS
            whole = _doubted(whole, note) if matters else replace(whole, notes=[*whole.notes, note])
    before, after = (1 - float(sample.succeeded.mean()) for sample in cases.samples)
    if after - before >= _MORE_FAILURES:
        note = f"More requests did not succeed ({before:.0%} to {after:.0%}); mend those first."
        whole = _doubted(whole, note)
    if not cases.cover_candidate:
        whole = _doubted(whole, "Most of the candidate has no pair; run the same cases on both.")
    return whole, samples


def _pairs(metric: str, cases: Cases) -> pl.DataFrame:
    """A case's repeats are paired in order. On the side with more, neighbours are averaged."""
    sides = [
        pl.DataFrame({"case": places, "log": np.log(sample.metric(metric).clip(_SHORTEST_MS))})
        .with_row_index("order")
        .filter(pl.Series(sample.succeeded), pl.col("log").is_not_nan())
        for sample, places in zip(cases.samples, cases.of_request, strict=True)
    ]
    counts = pl.concat(side.group_by("case").len() for side in sides)
    fewer = counts.group_by("case").agg(pairs=pl.col("len").min().cast(pl.Int64))
    repeat = (pl.int_range(pl.len()) * pl.col("pairs") // pl.len()).over("case")
    before, after = (
        side.join(fewer, "case", maintain_order="left")
        .group_by("case", repeat=repeat)
        .agg(pl.col("log").mean(), pl.col("order").first())
        for side in sides
    )
    both = after.join(before, ["case", "repeat"], suffix="_before").sort("order")
    return both.select("case", before="log_before", change=pl.col("log") - pl.col("log_before"))


def _typical(question: Question, pairs: pl.DataFrame) -> Comparison:
    """The typical ratio, in milliseconds at the baseline's median."""
    blank = Comparison(
        action=question.action,
        metric=question.metric,
        percentile=question.percentile,
        confidence=1 - 2 * question.tail,
    )
    if pairs.is_empty():
        return replace(blank, centre=Centre())
    case = np.unique(pairs["case"].to_numpy(), return_inverse=True)[1]
    found = paired_estimate(pairs["change"].to_numpy(), case, question.tail)
    old = math.exp(np.median(pairs["before"].to_numpy()))
    low, high = (None if end is None else old * math.expm1(end) for end in (found.low, found.high))
    change = old * math.expm1(found.value)
    measured = replace(
        blank,
        baseline_ms=old,
        candidate_ms=old + change,
        change_ms=change,
        low_ms=low,
        high_ms=high,
    )
    # Pairs are precise enough to show a machine that is a little slower today, which is no fault.
    result = settled(measured, question, len(pairs), FEWEST_PAIRS, question.least_change / 2 * old)
    return replace(result, centre=Centre.of(result))


def _doubted(comparison: Comparison, why: str) -> Comparison:
    return replace(
        comparison,
        verdict="unclear",
        more_requests=None,
        centre=replace(comparison.centre or Centre(), doubt=why),
        notes=[*comparison.notes, why],
    )

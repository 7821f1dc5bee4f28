"""Measures one variant, and holds it to the terms."""

import math
from dataclasses import replace

import numpy as np

from tailgate_analysis.frontier.costs import mean_cost
from tailgate_analysis.frontier.members import Members
from tailgate_analysis.frontier.model import Figure, Outcome, Terms, Variant
from tailgate_analysis.selection import Sample
from tailgate_analysis.stats import fewest_for
from tailgate_analysis.text import counted, show_value
from tailgate_analysis.verdicts import Status, judge, mostly_failed, round_request_count
from tailgate_budgets import Budget
from tailgate_budgets.model import MAX, SCORE_METRIC
from tailgate_budgets.prices import Prices


def judge_variant(members: Members, terms: Terms, prices: Prices) -> Variant:
    sample = members.sample
    latency = _without_credit_for_failures(terms.latency, sample)
    errors = judge_errors(terms.errors, sample, terms.errors_assumed)
    quality = terms.score and judge(terms.floor or _any_mean(terms), sample)
    held = [errors, latency, *([quality] if quality and terms.floor else [])]
    held += [_without_credit_for_failures(line, sample) for line in terms.others]
    outcome, reason, more = _outcome(held, sample, terms)
    successes = sample[sample.succeeded]
    cost, cost_note = mean_cost(
        members.usage.filter(sample.succeeded),
        successes.weights,
        prices,
        prices.of_variant(members.values),
        members.recorded.calls(sample.filter) if prices.models else {},
    )
    return Variant(
        label=members.label,
        values=members.values,
        where=members.where,
        load_run=members.recorded.traffic.scope.load_run,
        requests=members.requests,
        latency=_figure(latency),
        quality=_figure(quality) if quality else None,
        cost=cost,
        cost_note=cost_note,
        errors=_figure(errors) or Figure(0, None, None, 0),
        is_sound=errors.verdict != "breach" and not mostly_failed(sample),
        looks_good=all(status.looks_within for status in held),
        outcome=outcome,
        reason=reason,
        more_requests=more,
    )


def judge_errors(line: Budget, sample: Sample, is_assumed: bool) -> Status:
    """A line that nobody set need not be proved."""
    errors = judge(line, sample)
    return replace(errors, verdict="ok") if is_assumed and errors.looks_within else errors


def _any_mean(terms: Terms) -> Budget:
    return replace(terms.errors, metric=f"{SCORE_METRIC}{terms.score}", target=0, unit="score")


def _figure(status: Status) -> Figure | None:
    if status.observed is None:
        return None
    return Figure(status.observed, status.low, status.high, status.requests)


def _without_credit_for_failures(line: Budget, sample: Sample) -> Status:
    """A time is that of all requests, or of the successful ones alone if that is longer."""
    status = judge(line, sample)
    if line.unit != "ms" or sample.succeeded.all():
        return status
    alone = judge(line, sample[sample.succeeded])
    if alone.observed is None:
        return alone
    return alone if alone.observed > (status.observed or 0) else status


def _outcome(held: list[Status], sample: Sample, terms: Terms) -> tuple[Outcome, str, int | None]:
    if mostly_failed(sample):
        share = show_value(1 - float(np.average(sample.succeeded, weights=sample.weights)), "rate")
        return "fails", f"Mostly failed: {share} of its requests did not succeed.", None
    if broken := [status for status in held if status.verdict == "breach"]:
        return "fails", " ".join(_breach(status, terms) for status in broken), None
    if not (unsettled := [status for status in held if status.verdict != "ok"]):
        return "meets", "", None
    needs = [_more_requests(status, len(sample)) for status in unsettled]
    more = None if None in needs else max(need or 0 for need in needs)
    words = [_why_unsettled(status, terms) for status in unsettled]
    if more:
        words.append(f"About {counted(more, 'more request')} would settle it.")
    return "unclear", " ".join(dict.fromkeys(words)), more


def _more_requests(status: Status, requests: int) -> int | None:
    """Of the variant's, of which only some may be scored or successful."""
    more = status.more_requests
    if math.isinf(status.budget.target) and status.requests:
        more = max(fewest_for((status.budget.percentile or 0) / 100) - status.requests, 1)
    return more and round_request_count(more * requests / status.requests)


def _limit(line: Budget, terms: Terms) -> str:
    target = show_value(line.target, line.unit)
    if line == terms.latency and terms.headroom:
        return f"the {target} that leaves {terms.headroom * 100:g}% headroom"
    if line == terms.errors and terms.errors_assumed:
        return f"the assumed {target}"
    return f"the {'floor' if line.is_floor else 'budget'} of {target}"


def _subject(status: Status) -> str:
    return f"Its {status.budget.label} of {show_value(status.observed, status.budget.unit)}"


def _breach(status: Status, terms: Terms) -> str:
    line, limit = status.budget, _limit(status.budget, terms)
    if line == terms.latency and (status.low or 0) > (terms.budget_ms or math.inf):
        limit = f"the budget of {show_value(terms.budget_ms)}"
    return f"{_subject(status)} is {'below' if line.is_floor else 'over'} {limit}."


def _why_unsettled(status: Status, terms: Terms) -> str:
    line = status.budget
    if status.observed is None:
        return f"It has no {line.label}."
    if line.percentile == MAX and status.looks_within and status.note:
        return status.note
    if line.unit == "ms" and status.high is None and status.looks_within:
        return f"It has too few requests to bound its {line.label}."
    side = "below" if line.is_floor else "over"
    likely = "may yet be" if status.looks_within else "is probably"
    return f"{_subject(status)} {likely} {side} {_limit(line, terms)}."

"""Verdicts and breakdowns as blocks of a document."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import polars as pl

from tailgate_analysis.allocation import overcommitted
from tailgate_analysis.error_budgets import error_budgets, loss_of
from tailgate_analysis.explain import breakdown, common_traits
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted, judged_noun, show_value, would_settle
from tailgate_analysis.verdicts import Status, longer_window, statuses_of, worth_showing
from tailgate_cli.output.changes import trait_blocks
from tailgate_cli.output.document import Block, Heading, Styled, Table

VERDICTS = {
    "ok": Styled("✓ ok", "green"),
    "breach": Styled("✗ breach", "bold red"),
    "unclear": Styled("? unclear", "yellow"),
    "no_data": Styled("– no_data", "yellow"),
}
_ESTIMATE = "≈ An estimate: only the client saw the first token, so it includes network and queue."
_MOST_STEPS = 15
_MOST_WINDOWS = 3


def window_fields(traffic: Traffic) -> dict[str, Any]:
    """What every JSON result says about the requests behind it."""
    scope = traffic.scope
    return {
        "window": {"since": scope.since, "until": scope.until, "description": scope.describe()},
        "release": scope.release,
        "environment": scope.environment,
        "requests": scope.requests,
        "simulated": scope.simulated,
        "method": "rollups" if traffic.rolled_up else "exact",
        "notes": traffic.notes,
    }


def budget_name(status: Status) -> str:
    budget = status.budget
    return " ".join(filter(None, (budget.action, budget.step and f"› {budget.step}", budget.label)))


def remarks(status: Status) -> str:
    may_hold_up_gate = status.budget.step is None and not status.budget.peers
    wanted = status.more_requests if may_hold_up_gate else None
    more = wanted and would_settle(wanted, status.budget)
    return " ".join(part for part in (status.note, more) if part)


def longer_windows(traffic: Traffic, actions: Iterable[str]) -> list[str]:
    """The flag that would settle what is unclear, for the first few actions."""
    found = (longer_window(traffic, action, from_now=True) for action in dict.fromkeys(actions))
    shown = islice(filter(None, found), _MOST_WINDOWS)
    return [f"{each.summary} To judge that, add --since {each.name}." for each in shown]


def describe_status(status: Status) -> str:
    budget = status.budget
    target = show_value(budget.target, budget.unit)
    if status.observed is None:
        return f"{budget_name(status)} has no data. {remarks(status)}".strip()
    observed = ("about " if status.estimate else "") + show_value(status.observed, budget.unit)
    verbs, limit = {"breach": "breaks", "ok": "is within"}, "budget"
    if budget.is_floor:
        verbs, limit = {"breach": "is below", "ok": "is above"}, "floor"
    verb = verbs.get(status.verdict, "is unclear against")
    return (
        f"{budget_name(status)} {verb} its {limit} of {target}: {observed} over "
        f"{counted(status.requests, judged_noun(budget))}. {remarks(status)}"
    ).strip()


def status_blocks(statuses: Sequence[Status]) -> list[Block]:
    if not (statuses := worth_showing(statuses)):
        return []
    rows = [_status_row(status) for status in statuses]
    limit = "Limit" if any(status.budget.is_floor for status in statuses) else "Ceiling"
    headers = ("Budget", "Verdict", "Observed", limit, "95% interval", "Requests")
    notes = [f"{budget_name(status)}: {remarks(status)}" for status in statuses if remarks(status)]
    estimate = [_ESTIMATE] if any(status.estimate for status in statuses) else []
    return [Table(headers, rows, headers[2:]), *notes, *estimate]


def _status_row(status: Status) -> Sequence[str | Styled]:
    budget = status.budget
    return (
        budget_name(status),
        VERDICTS[status.verdict],
        ("≈ " if status.estimate else "") + show_value(status.observed, budget.unit),
        ("≥ " if budget.is_floor else "") + show_value(budget.target, budget.unit),
        status.interval,
        f"{status.requests:,}",
    )


def action_blocks(traffic: Traffic, summary: dict[str, Any]) -> list[Block]:
    action = summary["action"]
    shares = {
        "failed": summary["error_rate"],
        "rejected": summary["rejected_rate"],
        "cancelled": summary["cancelled_rate"],
        "cold": summary["cold_rate"],
        "would have left": summary["abandon_rate"],
    }
    facts = [counted(summary["requests"], "request")]
    facts += [f"{show_value(share, 'rate')} {name}" for name, share in shares.items() if share]
    may_be_slow = any(
        status.verdict in ("breach", "unclear") and not status.budget.is_floor
        for status in statuses_of(traffic, action)
    )
    return [
        Heading(action),
        " · ".join(facts),
        *status_blocks(statuses_of(traffic, action)),
        *longer_windows(traffic, [action]),
        *_spending_blocks(traffic, action),
        *_breakdown_blocks(breakdown(traffic, action), summary),
        *(trait_blocks(common_traits(traffic, action)) if may_be_slow else []),
    ]


def _spending_blocks(traffic: Traffic, action: str) -> list[Block]:
    loss = loss_of(traffic, action)
    sentences = (
        *(each.summary for each in error_budgets(traffic, action)),
        loss.summary if loss else None,
        overcommitted(traffic, action),
    )
    return [sentence for sentence in sentences if sentence]


def _breakdown_blocks(breakdown: pl.DataFrame, summary: dict[str, Any]) -> list[Block]:
    percentiles = {"p50": 50.0, "p95": 95.0, "p99": 99.0}
    largest = breakdown.group_by("step").agg(pl.col("share").max()).sort("share", "step")
    shown = set(largest["step"].tail(_MOST_STEPS))
    folded = f"({len(largest) - len(shown)} smaller steps)"
    times: dict[str, dict[float, float]] = {}
    estimated = set(breakdown.filter("estimate")["step"])
    for step, percent, ms in breakdown.select("step", "percentile", "critical_ms").rows():
        label = f"{step} ≈" if step in estimated else step
        name = label if step in shown else folded
        at = times.setdefault(name, dict.fromkeys(percentiles.values(), 0.0))
        at[percent] += ms
    ranked = sorted(times.items(), key=lambda item: (item[0] == folded, -item[1][95.0]))
    rows: list[Sequence[str | Styled]] = [
        (step, *(show_value(ms or None) for ms in at.values())) for step, at in ranked
    ]
    totals = (show_value(summary[f"{name}_ms"]) for name in percentiles)
    rows.append([Styled(text, "bold") for text in ("Total", *totals)])
    headers = ("Critical path", *(f"at {name}" for name in percentiles))
    return ["", Table(headers, rows, headers[1:]), *([_ESTIMATE] if estimated else [])]

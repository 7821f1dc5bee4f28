"""The frontier as sentences and a table, and as JSON."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tailgate_analysis.frontier import COST_PER, Figure, Frontier, Variant
from tailgate_analysis.text import show_cost, show_interval, show_value
from tailgate_cli.output.document import Block, Styled, Table

_OUTCOMES = {
    "recommended": Styled("recommended", "bold green"),
    "meets": Styled("meets", "green"),
    "unclear": Styled("unclear", "yellow"),
    "fails": Styled("fails", "red"),
}


def frontier_blocks(found: Frontier) -> list[Block]:
    columns: dict[str, Callable[[Variant], str]] = {
        found.terms.latency.label: lambda v: _cell(v.latency, show_value, v.requests)
    }
    if found.terms.score:
        score = partial(show_value, unit="score")
        columns[f"{found.terms.score} score"] = lambda v: _cell(v.quality, score, v.requests)
    if any(variant.cost or variant.cost_note for variant in found.variants):
        cost = partial(show_cost, currency=found.currency)
        columns[f"Cost per {COST_PER:,}"] = lambda v: _cell(v.cost, cost, v.requests)
    columns["Errors"] = lambda v: _cell(v.errors, lambda rate: show_value(round(rate, 3), "rate"))
    columns["Requests"] = lambda v: f"{v.requests:,}"
    rows: list[list[str | Styled]] = [
        [_label(v), _OUTCOMES[v.outcome], *(c(v) for c in columns.values())] for v in found.variants
    ]
    return [
        Styled(found.summary, "bold"),
        f"{found.action}: {found.window}",
        "",
        Table([", ".join(found.by), "Outcome", *columns], rows, ["Requests"]),
        "Brackets hold 95% intervals. * is on the frontier: no other is as good in every figure.",
        "",
        *(f"{v.label}: {v.reason} {v.cost_note or ''}".rstrip() for v in found.variants),
        "",
        *found.notes,
    ]


def frontier_fields(found: Frontier) -> dict[str, Any]:
    terms = found.terms
    return {
        "action": found.action,
        "verdict": found.verdict,
        "recommended": found.recommended and found.recommended.label,
        "summary": found.summary,
        "more_requests": found.more_requests,
        "metric": terms.latency.metric,
        "percentile": terms.latency.percentile,
        "budget_ms": terms.budget_ms,
        "limit_ms": terms.limit_ms,
        "score": terms.score,
        "floor": terms.floor and terms.floor.target,
        "max_errors": terms.errors.target,
        **{
            name: getattr(found, name)
            for name in ("prefer", "by", "currency", "is_matrix", "simulated", "window", "notes")
        },
        "variants": [variant.as_row() for variant in found.variants],
    }


def _label(variant: Variant) -> str:
    return f"{variant.label} *" if variant.on_frontier else variant.label


def _cell(figure: Figure | None, show: Callable[[float], str], requests: int = 0) -> str:
    if figure is None:
        return "–"
    ends = show_interval(figure.low, figure.high, show)
    count = f", n={figure.requests:,}" if figure.rests_on_fewer(requests) else ""
    return f"{show(figure.value)} ({ends}{count})"

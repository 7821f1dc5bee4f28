"""Comparisons in a list, and the proof of one."""

from collections.abc import Callable, Sequence

from tailgate_analysis.change import (
    Comparison,
    Evidence,
    Side,
    change_interval,
    interval_heading,
    subject,
)
from tailgate_analysis.text import show_change, show_value
from tailgate_analysis.traces import Request
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.markup import Content, Html, join, link, muted, notice, tag
from tailgate_dashboard.ui.breakdown import leading, request_parts, stack
from tailgate_dashboard.ui.bridge import bridge
from tailgate_dashboard.ui.findings import state_of
from tailgate_dashboard.ui.steps import Palette
from tailgate_dashboard.ui.tables import Cell, Cells, table


def proof(
    evidence: Evidence,
    palette: Palette,
    href: Callable[[Request], str | None] = lambda request: None,
) -> Html:
    """The bridge, whatever qualifies it, and each side with one of its requests."""
    comparison = evidence.comparison
    return join(
        bridge(comparison, palette, (evidence.baseline.name, evidence.candidate.name), href),
        (notice(note) for note in comparison.notes),
        tag("div.sides", _sides(evidence, palette, href)),
    )


def comparison_table(
    comparisons: Sequence[Comparison],
    shown: Comparison,
    palette: Palette,
    href: Callable[[Comparison], str],
) -> Html:
    def row(each: Comparison) -> Cells:
        (tone, sign, words), name = state_of(each), subject(each)
        current = tag("b", name, title=name, aria_current="true")
        chip = tag(f"span.chip.{tone}", tag("i", sign, aria_hidden="true"), words)
        root = each.root_cause if each.verdict == "regression" else None
        return {
            "Compared": Cell(
                "name", current if each is shown else link(href(each), name, title=name)
            ),
            "Verdict": Cell("plain", chip),
            "Baseline": show_value(each.baseline_ms),
            "Candidate": show_value(each.candidate_ms),
            "Change": "–" if each.change_ms is None else tag("b", show_change(each.change_ms)),
            interval_heading(comparisons): muted(change_interval(each)),
            "Requests": f"{each.baseline_requests:,} / {each.candidate_requests:,}",
            **({"Worse step": Cell("name", palette.label(root.step))} if root else {}),
        }

    return table(map(row, comparisons))


def _sides(evidence: Evidence, palette: Palette, href: Callable[[Request], str | None]) -> Html:
    comparison = evidence.comparison
    counts = comparison.baseline_requests, comparison.candidate_requests
    sides = evidence.baseline, evidence.candidate
    longest = max((side.example["duration_ms"] for side in sides if side.example), default=0)
    near = f"A request near its {percentile_key(comparison.percentile)}"
    took = "First token" if comparison.metric == "ttft" else "Took"

    def row(side: Side, count: int) -> Cells:
        name = Cell("plain", [tag("b", side.name), tag("small", side.description)])
        cells: dict[str, Cell | Content] = {"Side": name, "Requests": f"{count:,}"}
        if (request := side.example) is None:
            return cells | {near: Cell("wide", muted("None"))}
        stacked, address = request_parts(request, palette), href(request)
        cells[near] = Cell("wide", [link(address, stack(stacked, longest)), leading(stacked)])
        cells[took] = show_value(request[f"{comparison.metric}_ms"])
        if root := comparison.root_cause:
            cells["In the culprit"] = tag("b", show_value(request["steps"].get(root.step)))
        cells["Trace"] = (
            link(address, "Waterfall →") if address else tag("code", request["trace_id"])
        )
        return cells

    return table(map(row, sides, counts))

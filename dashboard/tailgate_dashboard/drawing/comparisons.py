"""Comparisons in a list, and the proof of one."""

from collections.abc import Callable, Sequence

from tailgate_analysis.change import Comparison, Evidence, Side, change_interval, subject
from tailgate_analysis.text import show_change, show_value
from tailgate_analysis.traces import Request
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing.breakdown import leading, parts, stack
from tailgate_dashboard.drawing.bridge import bridge
from tailgate_dashboard.drawing.colours import Palette
from tailgate_dashboard.drawing.findings import state_of
from tailgate_dashboard.drawing.markup import Content, Html, join, link, muted, notice, table, tag


def proof(
    evidence: Evidence,
    palette: Palette,
    href: Callable[[Request], str | None] = lambda request: None,
) -> Html:
    """The bridge, whatever qualifies it, and each side with one of its requests."""
    comparison = evidence.comparison
    return join(
        bridge(comparison, palette, (evidence.baseline.name, evidence.candidate.name)),
        (notice(note) for note in comparison.notes),
        tag("div.sides", _sides(evidence, palette, href)),
    )


def comparison_table(
    comparisons: Sequence[Comparison],
    shown: Comparison,
    palette: Palette,
    href: Callable[[Comparison], str],
) -> Html:
    interval = f"{shown.confidence * 100:.4g}% interval"
    columns = {"Compared": "name", "Verdict": "plain"}
    columns |= dict.fromkeys(("Baseline", "Candidate", "Change", interval, "Requests"), "number")
    rows: list[list[Content]] = []
    for each in comparisons:
        tone, sign, words = state_of(each)
        name = subject(each)
        rows.append(
            [
                tag("b", name, title=name, aria_current="true")
                if each is shown
                else tag("a", name, href=href(each), title=name),
                tag(f"span.chip.{tone}", tag("i", sign, aria_hidden="true"), words),
                show_value(each.baseline_ms),
                show_value(each.candidate_ms),
                "–" if each.change_ms is None else tag("b", show_change(each.change_ms)),
                muted(change_interval(each)),
                f"{each.baseline_requests:,} / {each.candidate_requests:,}",
                palette.label(each.root_cause.step) if each.root_cause else None,
            ]
        )
    if any(each.root_cause for each in comparisons):
        return table(columns | {"Worse step": "name"}, rows)
    return table(columns, (row[:-1] for row in rows))


def _sides(evidence: Evidence, palette: Palette, href: Callable[[Request], str | None]) -> Html:
    comparison = evidence.comparison
    counts = comparison.baseline_requests, comparison.candidate_requests
    sides = evidence.baseline, evidence.candidate
    longest = max((side.example["duration_ms"] for side in sides if side.example), default=0)
    culprit = comparison.root_cause and comparison.root_cause.step
    near = f"A request near its {percentile_key(comparison.percentile)}"
    took = "First token" if comparison.metric == "ttft" else "Took"
    columns = {"Side": "plain", "Requests": "number", near: "wide", took: "number"}
    columns |= {"In the culprit": "number"} if culprit else {}

    def cells(side: Side) -> list[Content]:
        if (request := side.example) is None:
            return [muted("None"), *[None] * (len(columns) - 3)]
        stacked = parts(request["steps"], palette, request["phase_source"] == "client")
        address = href(request)
        return [
            [link(address, stack(stacked, longest)), leading(stacked)],
            show_value(request[f"{comparison.metric}_ms"]),
            *([tag("b", show_value(request["steps"].get(culprit)))] if culprit else []),
            link(address, "Waterfall →") if address else tag("code", request["trace_id"]),
        ]

    columns["Trace"] = "number"
    rows = (
        [[tag("b", side.name), tag("small", side.description)], f"{count:,}", *cells(side)]
        for side, count in zip(sides, counts, strict=True)
    )
    return table(columns, rows)

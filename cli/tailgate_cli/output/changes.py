"""Comparisons and findings as blocks of a document."""

from collections.abc import Sequence

from tailgate_analysis.change import (
    Comparison,
    SpanChange,
    StepChange,
    change_interval,
    interval_heading,
    subject,
)
from tailgate_analysis.explain import Traits
from tailgate_analysis.text import show_change, show_value
from tailgate_cli.output.document import Block, Heading, Styled, Table

_VERDICTS = {
    "regression": Styled("✗ regression", "bold red"),
    "improvement": Styled("✓ improvement", "green"),
    "no_change": Styled("✓ no_change", "green"),
    "unclear": Styled("? unclear", "yellow"),
}
_MOST_STEPS = 8
_MOST_TRAITS = 5


def comparison_blocks(comparisons: Sequence[Comparison]) -> list[Block]:
    """A table of all, then the steps behind each action's first change."""
    rows: list[Sequence[str | Styled]] = [
        (
            subject(each),
            _VERDICTS[each.verdict],
            show_value(each.baseline_ms),
            show_value(each.candidate_ms),
            "–" if each.change_ms is None else show_change(each.change_ms),
            change_interval(each),
            f"{each.baseline_requests:,} / {each.candidate_requests:,}",
        )
        for each in comparisons
    ]
    interval = interval_heading(comparisons)
    headers = ("Compared", "Verdict", "Baseline", "Candidate", "Change", interval, "Requests")
    blocks: list[Block] = [Table(headers, rows, headers[2:])]
    detailed = set()
    for each in comparisons:
        if each.verdict in ("regression", "improvement") and each.action not in detailed:
            detailed.add(each.action)
            blocks += change_blocks(each)
        elif each.verdict != "no_change" or each.paired_by or each.notes:
            blocks += [each.summary, *each.notes]
    return blocks


def change_blocks(comparison: Comparison) -> list[Block]:
    larger = sorted(comparison.steps, key=lambda step: -abs(step.change_ms))[:_MOST_STEPS]
    rows: list[Sequence[str | Styled]] = [
        (step.step, show_change(step.change_ms), step.cause or "", _detail(step))
        for step in comparison.steps
        if step in larger
    ]
    if rest := [step.change_ms for step in comparison.steps if step not in larger]:
        rows.append((f"({len(rest)} smaller steps)", show_change(sum(rest)), "", ""))
    levels = f"{show_value(comparison.baseline_ms)} to {show_value(comparison.candidate_ms)}"
    total = Styled("Total", "bold"), Styled(show_change(comparison.change_ms or 0), "bold")
    rows.append((*total, "", f"{levels}; interval {change_interval(comparison)}"))
    table = Table(("Step", "Share", "Cause", "Detail"), rows, ["Share"])
    return [Heading(comparison.summary), table, *comparison.notes]


def trait_blocks(found: Traits) -> list[Block]:
    if not found.traits:
        return []
    rows = [
        (
            trait.label,
            *(
                show_value(share, "rate")
                for share in (trait.excess_explained, trait.share_of_slow, trait.share_of_all)
            ),
        )
        for trait in found.traits[:_MOST_TRAITS]
    ]
    headers = (f"Common over {show_value(found.limit_ms)}", "Excess explained", "Of slow", "Of all")
    return ["", Table(headers, rows, headers[1:])]


def _detail(step: StepChange) -> str:
    services = {span.service for span in step.spans}

    def name(span: SpanChange) -> str:
        if span.callee:
            return f"{span.name} ({span.service} to {span.callee})"
        return f"{span.name} ({span.service})" if len(services) > 1 else span.name

    spans = [
        f"{name(span)} {show_change(span.candidate_ms - span.baseline_ms)}"
        for span in step.spans
        if len(step.spans) > 1 or name(span) != step.step
    ]
    by_span = f"mean by span: {', '.join(spans)}" if spans else None
    stack = f"its stack was sampled in trace {step.stack.trace_id}" if step.stack else None
    return "; ".join(filter(None, (step.reason, by_span, stack)))

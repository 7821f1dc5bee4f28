"""A comparison in one plain sentence."""

from collections.abc import Sequence

from tailgate.durations import format_ms
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.change.segments.sentences import reasons
from tailgate_analysis.text import counted, listed, show_change, show_interval, show_value
from tailgate_budgets.model import percentile_key

_METRICS = {"duration": "", "ttft": "first-token "}


def subject(comparison: Comparison) -> str:
    rank = "time per case" if comparison.paired_by else percentile_key(comparison.percentile)
    return f"{comparison.action}'s {_METRICS[comparison.metric]}{rank}"


def describe_comparison(comparison: Comparison) -> str:
    what = subject(comparison)
    if comparison.change_ms is None:
        if comparison.paired_by:
            return f"{what} cannot be compared: no case has it from a success on both sides."
        side = "baseline" if comparison.baseline_ms is None else "candidate"
        return f"{what} cannot be compared: the {side} has no such request."
    change = f"{show_change(comparison.change_ms)} ({_levels(comparison)})"
    if comparison.verdict == "regression":
        verb = "broke its budget" if comparison.breaks_budget else "got slower"
        if slower := comparison.slower_cases:
            verb += f" in {len(slower):,} of {comparison.cases:,} cases ({listed(slower, 5)})"
        return f"{what} {verb}: {change}{reasons(comparison)}"
    if comparison.verdict == "improvement":
        best = comparison.steps[-1:]
        credit = "".join(
            f", {format_ms(abs(step.change_ms))} of it in {step.step}" for step in best
        )
        return f"{what} got faster: {change}{credit}."
    if comparison.verdict == "no_change":
        return f"{what} did not change by enough to count: {change}."
    more = comparison.more_requests
    needed = f"; about {more:,} more requests on each side would settle it" if more else ""
    return f"{what} may or may not have changed: {change}{needed}.{_suspect(comparison)}"


def change_interval(comparison: Comparison) -> str:
    if comparison.change_ms is None:
        return "–"
    return show_interval(comparison.low_ms, comparison.high_ms, show_change)


def interval_heading(comparisons: Sequence[Comparison]) -> str:
    """Centres and percentiles may differ in confidence; each has at least this."""
    return f"{min(each.confidence for each in comparisons) * 100:.4g}% interval"


def show_share(share: float) -> str:
    return f"{share:+.1%}".replace("-", "−")


def _levels(comparison: Comparison) -> str:
    levels = f"{show_value(comparison.baseline_ms)} to {show_value(comparison.candidate_ms)}"
    centre = comparison.centre
    if not comparison.cases or comparison.slower_cases or not centre or centre.change is None:
        return levels
    return f"{levels}, {show_share(centre.change)} over {counted(comparison.cases, 'case')}"


def _suspect(comparison: Comparison) -> str:
    """A lead and no finding: the tests of the steps are not corrected for their number."""
    root = comparison.root_cause
    is_up = root and (comparison.change_ms or 0) > 0
    return f" If it did, look first at {root.step}." if root and is_up else ""

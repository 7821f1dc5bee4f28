"""A comparison in one plain sentence."""

from tailgate.durations import format_ms
from tailgate_analysis.change.causes.sentences import blame
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.text import show_change, show_interval, show_value
from tailgate_budgets.model import percentile_key

_METRICS = {"duration": "", "ttft": "first-token "}


def subject(comparison: Comparison) -> str:
    rank = percentile_key(comparison.percentile)
    return f"{comparison.action}'s {_METRICS[comparison.metric]}{rank}"


def describe_comparison(comparison: Comparison) -> str:
    what = subject(comparison)
    if comparison.change_ms is None:
        side = "baseline" if comparison.baseline_ms is None else "candidate"
        return f"{what} cannot be compared: the {side} has no such request."
    change = f"{show_change(comparison.change_ms)} ({_levels(comparison)})"
    if comparison.verdict == "regression":
        verb = "broke its budget" if comparison.breaks_budget else "got slower"
        return f"{what} {verb}: {change}{blame(comparison)}."
    if comparison.verdict == "improvement":
        best = comparison.steps[-1:]
        credit = "".join(
            f", {format_ms(abs(step.change_ms))} of it in {step.step}" for step in best
        )
        return f"{what} got faster: {change}{credit}."
    if comparison.verdict == "no_change":
        return f"{what} did not change by enough to count: {change}.{_worse_step(comparison)}"
    more = comparison.more_requests
    needed = f"; about {more:,} more requests on each side would settle it" if more else ""
    return f"{what} may or may not have changed: {change}{needed}.{_worse_step(comparison)}"


def change_interval(comparison: Comparison) -> str:
    if comparison.change_ms is None:
        return "–"
    return show_interval(comparison.low_ms, comparison.high_ms, show_change)


def _levels(comparison: Comparison) -> str:
    return f"{show_value(comparison.baseline_ms)} to {show_value(comparison.candidate_ms)}"


def _worse_step(comparison: Comparison) -> str:
    root = comparison.root_cause and comparison.root_cause.step
    worse = (step for step in comparison.steps if step.step == root)
    return "".join(f" One step is surely worse: {step.step} {step.reason}." for step in worse)

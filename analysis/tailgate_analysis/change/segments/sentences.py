"""What a headline says after the size of a change: the steps, and the segment."""

from tailgate_analysis.change.causes.sentences import blame
from tailgate_analysis.change.model import Comparison
from tailgate_analysis.text import show_change, show_value


def reasons(comparison: Comparison) -> str:
    """It ends the sentence, and may add another."""
    where, root = comparison.segment, comparison.root_cause
    if where is None or root is None:
        return f"{blame(comparison)}."
    if where.kind == "confined":
        return (
            f"{blame(comparison)}. It is confined to {where.segment}, "
            f"{where.candidate_share:.0%} of requests, where {root.step} went from "
            f"{show_value(where.baseline_step_ms)} to {show_value(where.candidate_step_ms)}."
        )
    shift = (
        f"{where.segment} went from {where.baseline_share:.0%} to {where.candidate_share:.0%} "
        "of requests"
    )
    if root.cause == "traffic_mix":
        return (
            f", because the mix of traffic changed: {shift}. "
            f"At the same mix, the change is {show_change(where.within_ms)}."
        )
    return f"{blame(comparison)}. Also, {shift}, which explains {show_change(where.mix_ms)}."

"""The part of a headline that names the steps at fault."""

from tailgate.durations import format_ms
from tailgate_analysis.change.model import Comparison


def blame(comparison: Comparison) -> str:
    if comparison.root_cause is None:
        return ""
    root = next(step for step in comparison.steps if step.step == comparison.root_cause.step)
    waits = [step for step in comparison.steps if step.behind == root.step]
    exceeds = root.change_ms > (comparison.change_ms or 0)
    share = "all of it" if exceeds and not waits else f"{format_ms(root.change_ms)} of it"
    return (
        f", {share} in {root.step}"
        + (f", which {root.reason}" if root.reason else "")
        + "".join(f", and {format_ms(w.change_ms)} in {w.step} as a knock-on" for w in waits)
    )

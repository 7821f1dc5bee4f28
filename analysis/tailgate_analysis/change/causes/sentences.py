"""The part of a headline that names the steps at fault."""

from tailgate.durations import format_ms
from tailgate_analysis.change.causes.explanation import credits
from tailgate_analysis.change.model import Comparison, StepChange
from tailgate_analysis.text import counted

_NAMED = 0.2  # of the change
_NEGLIGIBLE = 0.05
_MOST_NAMED = 5


def blame(comparison: Comparison) -> str:
    """The root cause, and then every other step with a fifth or more of the change."""
    if comparison.root_cause is None:
        return ""
    change, credit = abs(comparison.change_ms or 0), credits(comparison.steps)
    root = next(step for step in comparison.steps if step.step == comparison.root_cause.step)
    others = [
        step
        for step in comparison.steps
        if step is not root and credit[step.step] >= _NAMED * change
    ]
    named = [root, *others][:_MOST_NAMED]
    clauses = []
    for index, step in enumerate(named):
        knock_ons = [each for each in comparison.steps if each.behind == step.step]
        delays = _knock_ons(knock_ons, change)
        if knock_ons and step.reason and step.change_ms < _NEGLIGIBLE * change:
            clauses.append(f"because {step.step} {step.reason}, with {delays}")
            continue
        is_all = step.change_ms > 0.99 * change and not knock_ons and not others
        clause = f"{'all' if is_all else format_ms(step.change_ms)} of it in {step.step}"
        if any(step.reason and step.reason == each.reason for each in named[:index]):
            clause += ", likewise"
        elif step.reason:
            clause += f", which {step.reason}"
        elif index:
            clause += ", which is not measurably worse"
        clauses.append(f"{clause}, and {delays}" if knock_ons else clause)
    return ", " + "; and ".join(clauses)


def _knock_ons(steps: list[StepChange], change: float) -> str:
    named = [step for step in steps if step.change_ms >= _NAMED * change] or steps[:1]
    parts = [f"{format_ms(step.change_ms)} in {step.step}" for step in named]
    rest = [step.change_ms for step in steps if step not in named]
    if sum(rest) >= _NEGLIGIBLE * change:
        parts.append(f"{format_ms(sum(rest))} in {counted(len(rest), 'other step')}")
    return f"{' and '.join(parts)} as a knock-on"

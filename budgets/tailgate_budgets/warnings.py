"""Budgets that are valid but are probably not what was meant."""

from collections.abc import Iterator
from difflib import get_close_matches

from tailgate.durations import format_ms
from tailgate_budgets.model import ActionBudget, Budget, Budgets
from tailgate_budgets.patterns import is_pattern, stands_for
from tailgate_budgets.values import shorten, toml_key


def find_warnings(budgets: Budgets) -> Iterator[str]:
    for name, action in budgets.actions.items():
        place = f"actions.{shorten(toml_key(name))}"
        for warning in _action_warnings(action):
            yield f"{place}: {warning}"
        for key, segment in action.segments.items():
            for warning in _action_warnings(segment):
                yield f"{place}.segments.{shorten(toml_key(key))}: {warning}"
    for number, rule in enumerate(budgets.rules, start=1):
        if "\N{NO-BREAK SPACE}" in rule.span + (rule.service or ""):
            yield f"rules[{number}]: has a no-break space, which no plain space matches; retype it"
    for number, destination in enumerate(budgets.alerts, start=1):
        for name in destination.actions or ():
            # An action may have its budget in code alone, so only a near miss is worth a warning.
            near = get_close_matches(shorten(name), budgets.actions, n=1, cutoff=0.75)
            if (
                near
                and not is_pattern(name)
                and not any(stands_for(a, name) for a in budgets.actions)
            ):
                typed, meant = (shorten(toml_key(text)) for text in (name, near[0]))
                yield f"alerts[{number}].actions: {typed} has no budget here; did you mean {meant}?"


def _action_warnings(action: ActionBudget) -> Iterator[str]:
    if not action.all_lines() and action.abandon_after_ms is None:
        yield 'has no budget; add one, like p95 = "1.2s"'
    series: dict[tuple[str | None, str], list[Budget]] = {}
    for line in action.lines:
        if line.score and line.target in (1, 100):
            yield (
                f"min_score.{shorten(toml_key(line.score))} is {line.target:g}, and no number of "
                "requests proves a perfect mean; if that is the top of its scale, lower it"
            )
        if line.percentile is not None:
            series.setdefault((line.step, line.metric), []).append(line)
    whole = series.get((None, "duration"), [])
    for lines in series.values():
        for line in lines:
            if tighter := _tighter(line, lines):
                yield f"{_named(tighter)} is below {_named(line)}; check whether they are swapped"
            elif lines is not whole and line.unit == "ms" and (tighter := _tighter(line, whole)):
                yield f"{_named(line)} is above the action's {_named(tighter)}; lower it"


def _tighter(line: Budget, others: list[Budget]) -> Budget | None:
    """A line that is breached whenever `line` is, and sooner."""
    rank = line.percentile or 0
    found = (o for o in others if (o.percentile or 0) >= rank and o.target < line.target)
    return next(found, None)


def _named(line: Budget) -> str:
    owner = "" if line.step is None else f"step {shorten(toml_key(line.step))}'s "
    target = format_ms(line.target) if line.unit == "ms" else f"{line.target:g}"
    return f"{owner}{line.label} of {target}"

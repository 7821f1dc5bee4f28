"""What a budgets file would say of stored traffic."""

from tailgate_analysis.selection import MOST_IN_DETAIL
from tailgate_analysis.text import counted, show_range, show_value
from tailgate_analysis.verdicts import DryRun, DryRunLine, Period, Status
from tailgate_dashboard.drawing import verdicts
from tailgate_dashboard.drawing.colours import Palette
from tailgate_dashboard.drawing.markup import (
    Content,
    Html,
    heading,
    join,
    muted,
    notice,
    table,
    tag,
)

_NOW = {"ok": "hold", "breach": "be breached", "unclear": "be unclear", "no_data": "have no data"}
_COLUMNS = {
    "Budget": "name",
    "Now": "plain",
    "Observed": "number",
    "Requests": "number",
    "Stretches, oldest first": "plain",
    "Breached": "number",
}
_KEY = "✓ within budget, ✕ breached, ? unclear, – no data. A short stretch is often unclear."


def trial_report(
    trial: DryRun, actions: list[str], origin: Period | None, palette: Palette, notes: Content
) -> Html:
    """`origin` is the traffic that the proposal came from."""
    lines = [line for action in actions for line in trial.of(action)]
    part = f" A busy action is judged on about {MOST_IN_DETAIL:,} requests or fewer, at random."
    return join(
        tag("h2", _now(lines), " ", _in_stretches(trial, actions)),
        muted(f"Tried on {trial.traffic.scope.describe()}.", part if trial.is_sampled else None),
        _flattery(trial, origin),
        notes,
        (
            (heading(action), table(_COLUMNS, (_row(t, trial, palette) for t in trial.of(action))))
            for action in actions
        ),
        tag("small.after", _stretches(trial), " ", _KEY),
    )


def _now(lines: list[DryRunLine]) -> str:
    found = [line.now.verdict for line in lines]
    if len(found) > 1 and len(set(found)) == 1:
        return f"All {len(found):,} budgets would {_NOW[found[0]]}."
    parts = [f"{found.count(v)} would {words}" for v, words in _NOW.items() if v in found]
    return f"Of {counted(len(lines), 'budget')}, {', '.join(parts)}."


def _in_stretches(trial: DryRun, actions: list[str]) -> str | None:
    breached, judged = trial.breached_stretches(actions)
    if not trial.uses_earlier_windows and judged < 2:
        return None
    which = counted(judged, "earlier window" if trial.uses_earlier_windows else "part")
    which += "" if trial.uses_earlier_windows else " of this window"
    if not judged:
        return "Their actions have no earlier traffic."
    if not breached:
        return f"None was breached in {which}."
    return f"At least one was breached in {breached} of {which}."


def _flattery(trial: DryRun, origin: Period | None) -> Content:
    now, stretches = trial.overlaps(origin)
    if not (now or stretches):
        return None
    words = (
        "A proposal tried on the traffic that it came from is flattered, and it takes any "
        "regression in that traffic for normal. "
    )
    if not stretches:
        return notice(f"{words}The earlier windows are the fairer test: it has not seen them.")
    advice = "For a fairer test, choose a shorter window above, which leaves earlier ones unseen."
    return notice(words + ("" if trial.uses_earlier_windows else advice))


def _stretches(trial: DryRun) -> str | None:
    if not trial.stretches:
        return None
    (first, end), (_, last) = trial.stretches[0], trial.stretches[-1]
    length = show_value((end - first).total_seconds() * 1000)
    return f"Each stretch is {length}, {show_range(first, last)}."


def _row(line: DryRunLine, trial: DryRun, palette: Palette) -> list[Content]:
    now, budget = line.now, line.now.budget
    name = [palette.label(budget.step), " "] if budget.step else None
    breached = f"{line.breaches} of {line.judged}"
    return [
        [
            name,
            muted(budget.label) if budget.step else tag("b", budget.label),
            muted(" · in code") if budget.source == "code" else None,
            tag("small", now.note) if now.verdict == "no_data" and now.note else None,
        ],
        tag("span", verdicts.budget_chip(now), title=verdicts.remark(now) or None),
        verdicts.against_ceiling(now),
        f"{now.requests:,}",
        tag("div.stretches", map(_mark, line.stretches, trial.stretches)),
        tag("span.ink.breach", breached) if line.breaches else muted(breached),
    ]


def _mark(status: Status, stretch: Period) -> Html:
    observed = show_value(status.observed, status.budget.unit)
    words = f"{show_range(*stretch)}: {observed} over {counted(status.requests, 'request')}"
    return tag(f"span.{status.verdict}", verdicts.verdict_mark(status), title=words)

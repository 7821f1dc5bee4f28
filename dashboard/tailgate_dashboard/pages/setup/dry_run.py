"""What a budgets file would say of stored traffic."""

from tailgate_analysis.selection import MOST_IN_DETAIL
from tailgate_analysis.text import counted, show_range, show_value
from tailgate_analysis.verdicts import (
    DryRun,
    DryRunLine,
    Period,
    Status,
    statuses_of,
    summary_of_values,
)
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, Html, heading, join, muted, notice, tag

_NOW = {"ok": "hold", "breach": "be breached", "unclear": "be unclear", "no_data": "have no data"}
_KEY = "✓ within budget, ✕ breached, ? unclear, – no data. A short period is often unclear."


def dry_run_report(
    dry_run: DryRun, actions: list[str], origin: Period | None, palette: ui.Palette, notes: Content
) -> Html:
    """`origin` is the traffic that the proposal came from."""
    lines = [line for action in actions for line in dry_run.of(action)]
    part = f" A busy action is judged on about {MOST_IN_DETAIL:,} requests or fewer, at random."
    return join(
        tag("h2", _now(lines), " ", _in_periods(dry_run, actions)),
        muted(
            f"Tried on {dry_run.traffic.scope.describe()}.",
            part if dry_run.is_sampled else None,
        ),
        _bias_warning(dry_run, origin),
        notes,
        (_action(action, dry_run, palette) for action in actions),
        tag("small.after", _periods(dry_run), " ", _KEY),
    )


def _action(action: str, dry_run: DryRun, palette: ui.Palette) -> Html:
    """Many values of a `per` get no row each, so a sentence counts them."""
    values = [status for status in statuses_of(dry_run.traffic, action) if status.budget.peers]
    rows = (_row(line, dry_run, palette) for line in dry_run.of(action))
    return join(heading(action, summary_of_values(values)), ui.table(rows))


def _now(lines: list[DryRunLine]) -> str:
    found = [line.now.verdict for line in lines]
    if len(found) > 1 and len(set(found)) == 1:
        return f"All {len(found):,} budgets would {_NOW[found[0]]}."
    parts = [f"{found.count(v)} would {words}" for v, words in _NOW.items() if v in found]
    return f"Of {counted(len(lines), 'budget')}, {', '.join(parts)}."


def _in_periods(dry_run: DryRun, actions: list[str]) -> str | None:
    breached, judged = dry_run.breached_periods(actions)
    if not dry_run.uses_earlier_windows and judged < 2:
        return None
    which = counted(judged, "earlier window" if dry_run.uses_earlier_windows else "part")
    which += "" if dry_run.uses_earlier_windows else " of this window"
    if not judged:
        return "Their actions have no earlier traffic."
    if not breached:
        return f"None was breached in {which}."
    return f"At least one was breached in {breached} of {which}."


def _bias_warning(dry_run: DryRun, origin: Period | None) -> Content:
    now, earlier = dry_run.overlaps(origin)
    if not (now or earlier):
        return None
    words = (
        "A proposal tried on the traffic that it came from seems better than it is, and takes any "
        "regression in that traffic for normal. "
    )
    if not earlier:
        return notice(f"{words}The earlier windows are the fairer test: it has not seen them.")
    advice = "For a fairer test, choose a shorter window above, which leaves earlier ones unseen."
    return notice(words + ("" if dry_run.uses_earlier_windows else advice))


def _periods(dry_run: DryRun) -> str | None:
    if not dry_run.periods:
        return None
    (first, end), (_, last) = dry_run.periods[0], dry_run.periods[-1]
    return f"Each period is {ui.show_width(end - first)}, {show_range(first, last)}."


def _row(line: DryRunLine, dry_run: DryRun, palette: ui.Palette) -> ui.Cells:
    now, budget = line.now, line.now.budget
    name = [
        [palette.label(budget.step), " "] if budget.step else None,
        muted(budget.label) if budget.step else tag("b", budget.label),
        muted(" · in code") if budget.source == "code" else None,
        tag("small", now.note) if now.verdict == "no_data" and now.note else None,
    ]
    marks = map(_period_mark, line.periods, dry_run.periods)
    breached = f"{line.breaches} of {line.judged}" if line.periods else "–"
    periods = muted("Whole window only") if budget.peers else tag("div.periods", marks)
    return {
        "Budget": ui.Cell("name", name),
        "Now": ui.Cell("plain", tag("span", ui.budget_chip(now), title=ui.remark(now) or None)),
        "Observed": ui.against_ceiling(now),
        "Requests": f"{now.requests:,}",
        "Periods, oldest first": ui.Cell("plain", periods),
        "Breached": tag("span.ink.breach", breached) if line.breaches else muted(breached),
    }


def _period_mark(status: Status, period: Period) -> Html:
    observed = show_value(status.observed, status.budget.unit)
    words = f"{show_range(*period)}: {observed} over {counted(status.requests, 'request')}"
    return tag(f"span.{status.verdict}", ui.verdict_mark(status), title=words)

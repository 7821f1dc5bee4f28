"""Predictions, and levers ranked by what they recover."""

import shlex
from collections.abc import Callable, Iterable, Sequence

from tailgate_analysis.text import show_value
from tailgate_analysis.verdicts import Verdict
from tailgate_analysis.whatif import Lever, Line, Prediction, Ranking, recoverable
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, Html, heading, join, link, muted, notice, tag

_OUTCOMES: dict[Verdict | None, str] = {"ok": "Would hold", "breach": "Over budget"}
_BAR_KEY = (
    "The bar is the prediction and its striped end the time recovered; the whisker is the 95% "
    "interval, the vertical line the budget."
)


def lever_chips(levers: Sequence[Lever], without: Callable[[Lever], str]) -> Html:
    chips = (
        tag("span", each.words, tag("a", "✕", href=without(each), aria_label="Take out"))
        for each in levers
    )
    return tag("div.levers", chips)


def prediction_table(found: Prediction, selecting: Sequence[str]) -> Html:
    rows: Iterable[ui.Cells] = (
        {
            "": ui.Cell("plain", line.after.budget.label),
            "Now": show_value(line.observed_ms),
            "Predicted": _predicted(line),
            "Budget": show_value(line.after.budget.target if line.verdict else None),
            "Verdict": _outcome(line),
        }
        for line in (found.line, *found.others)
    )
    budget = found.line.after.budget
    options = [
        *map(shlex.quote, selecting),
        *(each.option for each in found.levers),
        f"--percentile {budget.percentile:g}",
    ]
    if budget.metric == "ttft":
        options.append("--metric ttft")
    command = f"tailgate whatif --action {shlex.quote(budget.action)} {' '.join(options)}"
    return join(
        ui.table(rows),
        map(notice, found.notes),
        tag("ul.assumed", (tag("li", words) for words in found.assumptions)),
        tag("code.command", command),
    )


def ranked_levers(ranking: Ranking, toggle: Callable[[Lever], Content], streaming: str) -> Html:
    now = ranking.now.line
    ceiling = now.after.budget.target if now.verdict else 0
    longest = 1.08 * max(now.observed_ms, min(ceiling, 2 * now.observed_ms))
    rows: list[ui.Cells] = [
        {
            "Lever": ui.Cell(
                "lever", tag("span", each.levers[0].words, title=" ".join(each.assumptions))
            ),
            "Recovers": tag("b", show_value(recoverable(each.line))),
            "": ui.Cell("wide", _bar(each.line, longest)),
            "Predicted": _predicted(each.line),
            "Verdict": _outcome(each.line),
            " ": toggle(each.levers[0]),
        }
        for each in ranking.levers
    ]
    streamed, patterns = ranking.streaming, [tag("p.answer", p.words) for p in ranking.patterns]
    return join(
        tag("p.answer", ranking.summary),
        [ui.table(rows), ui.footnote(_BAR_KEY)] if rows else None,
        notice(f"With streaming, {streamed.summary}", link(streaming, "Try")) if streamed else None,
        map(notice, ranking.now.notes),
        [heading("Calls in a row"), patterns] if patterns else None,
    )


def _predicted(line: Line) -> Html:
    return join(tag("b", show_value(line.after.observed)), tag("small", line.after.interval))


def _outcome(line: Line) -> ui.Cell:
    chip = (
        ui.verdict_chip(line.verdict, _OUTCOMES.get(line.verdict)) if line.verdict else muted("–")
    )
    return ui.Cell("plain", chip)


def _bar(line: Line, longest: float) -> Html:
    after = line.after
    end, low, high = ((ms or 0) / longest for ms in (after.observed, after.low, after.high))
    recovered = tag("i.recovered", style=ui.stretch(end, line.observed_ms / longest))
    marks = ui.bar_marks(end, low, high or None, after.budget.target / longest)
    return tag(f"div.bar.{line.verdict or 'no_data'}", recovered, marks, aria_hidden="true")

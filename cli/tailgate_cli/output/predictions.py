"""Predictions and ranked levers as blocks of a document."""

from collections.abc import Sequence

from tailgate_analysis.text import show_value
from tailgate_analysis.verdicts import Verdict
from tailgate_analysis.whatif import Line, Prediction, Ranking, recoverable
from tailgate_cli.output.document import Block, Styled, Table

_VERDICTS: dict[Verdict | None, Styled] = {
    "ok": Styled("✓ holds", "green"),
    "breach": Styled("✗ breach", "bold red"),
    "unclear": Styled("? unclear", "yellow"),
}


def prediction_blocks(prediction: Prediction) -> list[Block]:
    rows: list[Sequence[str | Styled]] = [
        (
            line.after.budget.label,
            show_value(line.observed_ms),
            *_after(line),
            show_value(line.after.budget.target if line.verdict else None),
        )
        for line in (prediction.line, *prediction.others)
    ]
    headers = ("", "Now", "Predicted", "95% interval", "Verdict", "Budget")
    return [
        " + ".join(lever.words for lever in prediction.levers),
        Styled(prediction.summary, "bold"),
        Table(headers, rows, [*headers[1:4], "Budget"]),
        *(Styled(note, "yellow") for note in prediction.notes),
        "Assumed:",
        *(f"- {words}" for words in prediction.assumptions),
    ]


def ranking_blocks(ranking: Ranking) -> list[Block]:
    rows: list[Sequence[str | Styled]] = [
        (lever.words, show_value(recoverable(each.line)), *_after(each.line), lever.option)
        for each in ranking.levers
        for lever in each.levers
    ]
    headers = ("Lever", "Recovers", "Predicted", "95% interval", "Verdict", "Option")
    blocks: list[Block] = [Styled(ranking.summary, "bold")]
    if rows:
        blocks += [
            Table(headers, rows, headers[1:4]),
            "Gains do not add up. Give options to combine levers, and to see what each assumes.",
        ]
    if ranking.streaming:
        blocks.append(f"With --stream, {ranking.streaming.summary}")
    blocks += [pattern.words for pattern in ranking.patterns]
    return blocks + [Styled(note, "yellow") for note in ranking.now.notes]


def _after(line: Line) -> tuple[str, str, str | Styled]:
    verdict = _VERDICTS.get(line.verdict, "–")
    return show_value(line.after.observed), line.after.interval, verdict

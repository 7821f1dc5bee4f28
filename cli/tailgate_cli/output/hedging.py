"""A weighed hedge as blocks of a document."""

from tailgate_analysis.hedging import Hedging, Point, answers, curve_rows, snippet
from tailgate_cli.output.document import Block, Styled, Table
from tailgate_cli.output.verdicts import VERDICTS


def hedging_blocks(found: Hedging) -> list[Block]:
    first, *others = answers(found)
    blocks: list[Block] = [Styled(first, "bold"), *others]
    if point := found.asked or found.recommended:
        blocks.append(snippet(found, point))
    if found.curve:
        blocks.append(_table(found))
    blocks += [Styled(warning, "yellow") for warning in found.warnings]
    if found.assumptions:
        blocks += ["Assumed:", *(f"- {words}" for words in found.assumptions)]
    return blocks


def _table(found: Hedging) -> Table:
    headers, rows = curve_rows(found)

    def ending(point: Point) -> list[str | Styled]:
        mark = "asked" if point == found.asked else ""
        if point == found.recommended:
            mark = "recommended"
        return [VERDICTS[point.verdict], mark] if point.verdict else [mark]

    return Table(
        [*headers, *(["Budget"] if found.budget_ms is not None else []), ""],
        [[*row, *ending(point)] for row, point in zip(rows, found.curve, strict=True)],
        headers,
    )

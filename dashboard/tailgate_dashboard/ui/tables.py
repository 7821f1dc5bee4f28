"""Tables, from rows that name their columns."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from tailgate_dashboard.markup import Content, Html, tag


class Cell(NamedTuple):
    """A table's cell that holds no number."""

    kind: str  # its column's class, such as `plain`, `name` or `wide`
    content: Content


Cells: TypeAlias = Mapping[str, "Cell | Content"]  # one row, by heading


def table(rows: Iterable[Cells], headings: Iterable[str] = ()) -> Html:
    """`headings` are needed only where there may be no row."""
    kinds, contents = dict.fromkeys(headings, "number"), []
    for row in rows:
        for title, cell in row.items():
            kinds[title] = cell.kind if isinstance(cell, Cell) else kinds.get(title, "number")
        contents.append(
            {title: c.content if isinstance(c, Cell) else c for title, c in row.items()}
        )
    head = tag("tr", (tag(f"th.{kind}", title) for title, kind in kinds.items()))
    body = (
        tag("tr", (tag(f"td.{kind}", row.get(title)) for title, kind in kinds.items()))
        for row in contents
    )
    return tag("div.sheet", tag("table", tag("thead", head), tag("tbody", body)))


def name_cell(name: str) -> Cell:
    """A long name is cut short, and whole on hover."""
    return Cell("name", tag("span", name, title=name))


def commands(what: str, how: str, ways: Mapping[str, str]) -> Html:
    rows = (
        {what: Cell("plain", name), how: Cell("plain", tag("code", command))}
        for name, command in ways.items()
    )
    return table(rows)

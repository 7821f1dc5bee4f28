"""Users' CSV tables: any common delimiter, with titles, comments and blank rows passed over."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

Row = tuple[int, list[str]]  # a line's number, and its cells

_DELIMITERS = "\t;|,"
_MOST_TITLE_LINES = 100
_LONGEST_HEADER = 10_000
_PADDING = " \t\xa0\u200b\ufeff\x1a"
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # but not a spreadsheet's #N/A or #DIV/0!


class BadTable(Exception):
    """The message names the line and what to do, but not the file."""


@dataclass(frozen=True)
class Table:
    header: Row | None
    delimiter: str
    rows: Iterator[Row]  # those below the header, or all without one; may raise `BadTable`


def read_table(text: str, is_header: Callable[[list[str]], bool], strict: bool = True) -> Table:
    """The header is the first line whose cells `is_header` accepts, even if it is a comment.

    With `strict`, a misplaced quote is an error.
    """
    lines = io.StringIO(text, newline=None)
    first_delimiter = None
    for number, line in enumerate(islice(lines, _MOST_TITLE_LINES), start=1):
        line = line[:_LONGEST_HEADER].rstrip("\n")
        delimiter = _delimiter(line)
        cells = _trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        if any(cells) and is_header(cells):
            return Table((number, cells), delimiter, _rows(lines, number, delimiter, strict))
        if first_delimiter is None and _holds_data(cells):
            first_delimiter = delimiter
    lines.seek(0)
    delimiter = first_delimiter or ","
    return Table(None, delimiter, _rows(lines, 0, delimiter, strict))


def _delimiter(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_DELIMITERS, key=line.count, reverse=True)
    try:
        return sniffer.sniff(line, _DELIMITERS).delimiter
    except csv.Error:
        return "\t"  # one column, in which a comma can only be a decimal one


def _rows(lines: Iterator[str], above: int, delimiter: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in map(_trimmed, reader):
            if _holds_data(cells):
                yield above + reader.line_num, cells
    except csv.Error as error:
        raise BadTable(f"line {above + reader.line_num}: {error}; check its quotes") from None


def _trimmed(cells: list[str]) -> list[str]:
    return [cell.strip(_PADDING) for cell in cells]


def _holds_data(cells: list[str]) -> bool:
    return any(cells) and not _COMMENT.match(cells[0])

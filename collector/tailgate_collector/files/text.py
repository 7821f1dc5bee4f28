"""Users' CSV tables: any common delimiter, with titles, comments and blank rows passed over."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from tailgate_collector.decode.limits import MAX_BODY_BYTES

csv.field_size_limit(MAX_BODY_BYTES)  # a cell may hold a whole prompt

Row = tuple[int, list[str]]  # a line's number, and its cells

MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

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

    def padded(self, row: Row) -> list[str]:
        """A cell for each of the header's."""
        (line, cells), width = row, len(self.header[1] if self.header else row[1])
        if any(cells[width:]):
            raise BadTable(
                f"line {line} has more cells than the header; "
                f"quote any with {self.delimiter!r} in it"
            )
        return (cells + [""] * width)[:width]


def read_table(
    text: str | Iterator[str], is_header: Callable[[list[str]], bool], strict: bool = True
) -> Table:
    """The header is the first line whose cells `is_header` accepts, even if it is a comment.

    With `strict`, a misplaced quote is an error.
    """
    lines = io.StringIO(text, newline=None) if isinstance(text, str) else text
    first_delimiter, passed = None, []
    for number, whole_line in enumerate(islice(lines, _MOST_TITLE_LINES), start=1):
        passed.append(whole_line)
        line = whole_line[:_LONGEST_HEADER].rstrip("\n")
        delimiter = _delimiter(line)
        cells = _trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        if any(cells) and is_header(cells):
            return Table((number, cells), delimiter, _rows(lines, number, delimiter, strict))
        if first_delimiter is None and _holds_data(cells):
            first_delimiter = delimiter
    delimiter = first_delimiter or ","
    return Table(None, delimiter, _rows(chain(passed, lines), 0, delimiter, strict))


def _delimiter(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_DELIMITERS, key=line.count, reverse=True)
    try:
        return sniffer.sniff(line, _DELIMITERS).delimiter
    except csv.Error:
        return "\t"  # one column, in which a comma can only be a decimal one


def _rows(lines: Iterable[str], above: int, delimiter: str, strict: bool) -> Iterator[Row]:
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

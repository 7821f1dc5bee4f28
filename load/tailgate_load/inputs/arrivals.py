"""Reads recorded arrival times from a column of a CSV file."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path

from tailgate_budgets import TailgateError
from tailgate_load.inputs.text_files import read_text
from tailgate_load.plan import MAX_REQUESTS

Row = tuple[int, list[str]]  # a line's number, and its cells

_HEADER = re.compile(
    r"(?:time_?stamp|time|ts|date_?time|arrival|arrived|start|started|offset|seconds)"
    r"(?:_(?:at|time|utc))*(?:_(s|sec|seconds|ms|us|ns))?"
)
_SECONDS_IN = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?", re.IGNORECASE)
_DATE = re.compile(r"(\d{4})[-/.](\d\d)[-/.](\d\d)(?=[ T]\d\d:\d\d:\d\d)")
_COMMENT = re.compile(r"#(?![A-Z/0]*[!?]?$)")  # but not a spreadsheet's #N/A
_MOST_TITLE_LINES = 20
_FORMS = "write times like 2026-01-31 14:05:00.250, or seconds like 12.5"


def read_arrivals(path: Path) -> list[float]:
    """Seconds from the first arrival, in order."""
    text = read_text(path, errors="replace")  # only the times are read, and they are ASCII
    try:
        rows, column, unit = _column(text, path)
        times = sorted(islice(_times(rows, column, path), MAX_REQUESTS + 1))
    except csv.Error as error:
        raise TailgateError(f"{path} is not a CSV file: {error}") from None
    if len(times) > MAX_REQUESTS:
        raise TailgateError(f"{path} has over {MAX_REQUESTS:,} arrivals; use a part of it")
    if not times or times[0] == times[-1]:
        raise TailgateError(f"{path} needs at least two different times, one on each line")
    unit = unit or _unit_of_epoch(times[0])
    return [(at - times[0]) * unit for at in times]


def _column(text: str, path: Path) -> tuple[Iterator[Row], int, float | None]:
    """The rows below the header, the times' column, and their unit if the header names one."""
    for delimiter in "\t;|,":
        rows = _rows(text, delimiter)
        for _, cells in islice(rows, _MOST_TITLE_LINES):
            for column, cell in enumerate(cells):
                words = "_".join(re.findall("[a-z]+", cell.lower().replace("µ", "u")))
                if not re.search(r"[\t;|,]", cell) and (found := _HEADER.fullmatch(words)):
                    if len(cells) == 1:  # then a comma can only be a decimal one
                        return _below(cell, text), 0, _SECONDS_IN.get(found[1])
                    return rows, column, _SECONDS_IN.get(found[1])
    rows = _rows(text, next((mark for mark in "\t;|" if mark in text[:4096]), ","))
    first = next(rows, None)
    if first and (_DATE.match(first[1][0]) or (len(first[1]) == 1 and _number(first[1][0]))):
        return chain([first], rows), 0, None
    raise TailgateError(f"{path} has no column of times; head it `timestamp`, and {_FORMS}")


def _below(header: str, text: str) -> Iterator[Row]:
    rows = _rows(text, "\t")
    next(row for row in rows if header in row[1][0])
    return rows


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip(" \t\xa0\u200b\x1a'") for cell in row]
        if any(cells) and not _COMMENT.match(cells[0]):
            yield reader.line_num, cells


def _times(rows: Iterator[Row], column: int, path: Path) -> Iterator[float]:
    for line, cells in rows:
        cell = cells[column] if column < len(cells) else ""
        try:
            yield _time(cell)
        except ValueError:
            raise TailgateError(
                f"{path}, line {line}: {cell[:40]!r} is no time; {_FORMS}"
            ) from None


def _time(cell: str) -> float:
    if date := _DATE.match(cell):
        rest = cell[date.end() :].removesuffix("UTC").rstrip()
        moment = datetime.fromisoformat("-".join(date.groups()) + rest)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not _number(cell):
        raise ValueError(cell)
    return float(cell)


def _number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _unit_of_epoch(first: float) -> float:
    """Counted from 1970, a time's size tells its unit. Anything smaller is seconds."""
    return next((unit for unit in (1e-9, 1e-6, 1e-3) if first * unit > 1e8), 1.0)

"""Reads recorded arrival times from a column of a CSV file."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path

from tailgate_budgets import TailgateError
from tailgate_collector.files.text import BadTable, Row, Table, read_table
from tailgate_load.inputs.text_files import read_text
from tailgate_load.plan import MAX_REQUESTS

_HEADER = re.compile(
    r"(?:time_?stamp|time|ts|date_?time|arrival|arrived|start|started|offset|seconds)"
    r"(?:_(?:at|time|utc))*(?:_(s|sec|seconds|ms|us|ns|days))?"
)
_SECONDS_IN = {"days": 86_400.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?", re.IGNORECASE)
_DATE = re.compile(r"(\d{4})[-/.](\d\d)[-/.](\d\d)(?=[ T]\d\d:\d\d:\d\d)")
_SPREADSHEET_DAYS = 25_569, 73_051  # 1970 and 2100, as Excel counts
_FORMS = "write times like 2026-01-31 14:05:00.250, or seconds like 12.5"


def read_arrivals(path: Path) -> list[float]:
    """Seconds from the first arrival, in order."""
    text = read_text(path, strict=False)  # only the times are read, and they are ASCII
    try:
        table = read_table(text, lambda cells: any(map(_heading, cells)), strict=False)
        rows, column, unit = _column(table)
        times = sorted(islice(_times(rows, column), MAX_REQUESTS + 1))
    except BadTable as error:
        raise TailgateError(f"{path}: {error}") from None
    if len(times) > MAX_REQUESTS:
        raise TailgateError(f"{path} has over {MAX_REQUESTS:,} arrivals; use a part of it")
    if not times or times[0] == times[-1]:
        raise TailgateError(f"{path} needs at least two different times, one on each line")
    if unit is None and _may_be_days(times):
        raise TailgateError(
            f"{path}: {times[0]:.11g} may be a spreadsheet's count of days, or seconds. Format the "
            "column as `yyyy-mm-dd hh:mm:ss.000` and save it again, or head it `timestamp_days` "
            "or `seconds`"
        )
    unit = unit or _unit_of_epoch(times[0])
    return [(at - times[0]) * unit for at in times]


def _heading(cell: str) -> re.Match[str] | None:
    return _HEADER.fullmatch("_".join(re.findall("[a-z]+", cell.lower().replace("µ", "u"))))


def _column(table: Table) -> tuple[Iterator[Row], int, float | None]:
    """The rows of times, the times' column, and their unit if the header names one."""
    if table.header:
        for column, cell in enumerate(table.header[1]):
            if found := _heading(cell):
                is_seconds = found[1] in ("s", "sec", "seconds") or found[0].startswith("seconds")
                return table.rows, column, 1.0 if is_seconds else _SECONDS_IN.get(found[1])
    if first := next(table.rows, None):
        cell, *others = first[1]
        if _DATE.match(cell) or (_NUMBER.fullmatch(cell) and not others):
            return chain([first], table.rows), 0, None
    raise BadTable(f"it has no column of times; head it `timestamp`, and {_FORMS}")


def _times(rows: Iterator[Row], column: int) -> Iterator[float]:
    for line, cells in rows:
        cell = cells[column].strip("'") if column < len(cells) else ""  # a spreadsheet's text mark
        try:
            yield _time(cell)
        except ValueError:
            raise BadTable(f"line {line}: {cell[:40]!r} is no time; {_FORMS}") from None


def _time(cell: str) -> float:
    if date := _DATE.match(cell):
        rest = cell[date.end() :].removesuffix("UTC").rstrip()
        moment = datetime.fromisoformat("-".join(date.groups()) + rest)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not _NUMBER.fullmatch(cell):
        raise ValueError(cell)
    return float(cell)


def _may_be_days(times: list[float]) -> bool:
    """A spreadsheet saves a date in a plain cell as days, and a time of day as a part of one."""
    first, last = _SPREADSHEET_DAYS
    is_date = first <= times[0] and times[-1] <= last and times[-1] - times[0] < 400
    # Offsets in seconds begin near 0.
    return is_date or times[-1] / 2 < times[0] < times[-1] < 1


def _unit_of_epoch(first: float) -> float:
    """Counted from 1970, a time's size tells its unit. Anything smaller is seconds."""
    return next((unit for unit in (1e-9, 1e-6, 1e-3) if first * unit > 1e8), 1.0)

"""A plain table's times and outcomes. What could mean two things raises `BadTable`."""

import re
from typing import NamedTuple

from tailgate import attributes as names
from tailgate_budgets.values import shorten
from tailgate_collector.decode.rows import Json, as_integer
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files import fields
from tailgate_collector.files.fields import NS_PER_S
from tailgate_collector.files.formats.plain_columns import UNITS, Column
from tailgate_collector.files.text import MAY_BE_THOUSANDS, BadTable

_NUMBER = re.compile(r"([+-]?[0-9][0-9.,]*(?:e[+-]?[0-9]{1,2})?|\.[0-9]+)([a-z]*)")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]*)?")
_SPACES = re.compile(r"\s")
_CLOCK = re.compile(r"(?:0 days )?([0-9]{1,3}):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)")
_DATE = re.compile(r"([0-9]{4})[-/.]([0-9]{2})[-/.]([0-9]{2})([ T][0-9]{2}:[0-9]{2}.*?) ?(UTC)?")
_ROUNDED = re.compile(r"[0-9][.,][0-9]{0,11}e\+?[0-9]+")  # by a spreadsheet
_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
_STATUS_WORDS = {
    "ok": "ok success successful succeeded completed complete done finished unset pass passed",
    "error": "error errored err failed failure fail timeout timedout exception",
    "cancelled": "cancelled canceled aborted",
    "unfinished": "unfinished pending running inprogress incomplete",
}
_STATUSES = {word: status for status, words in _STATUS_WORDS.items() for word in words.split()}
_MARKS = {"cancelled": names.CANCELLED, "unfinished": names.UNFINISHED}
_HTTP_STATUS = re.compile(r"([1-5][0-9]{2})(\.0| [a-z ]+)?")


class Outcome(NamedTuple):
    failed: bool
    message: str
    attributes: Json


class Numbers:
    """Reads one table's times. How it wrote one number tells how to read another."""

    def __init__(self) -> None:
        self._has_decimal_comma = False
        self._point_before_three = ""  # a number such as 1.250

    def length_ns(self, cell: str, column: Column) -> int:
        if clock := _CLOCK.fullmatch(cell):
            minutes = int(clock[1]) * 60 + int(clock[2])
            return minutes * 60 * NS_PER_S + as_integer(clock[3], NS_PER_S)
        number, unit_ns = self._number(cell, column)
        if not unit_ns:
            raise _no_unit(cell, column)
        return as_integer(number, unit_ns)

    def instant_ns(self, cell: str, column: Column) -> int:
        if date := _DATE.fullmatch(cell):
            try:
                return fields.time_ns(f"{date[1]}-{date[2]}-{date[3]}{date[4]}")
            except BadSpan:
                raise _unreadable(cell, column) from None
        if _ROUNDED.fullmatch(cell.lower()):
            raise BadTable(f"{cell!r} has lost digits; save {column.heading!r} as text")
        number, unit_ns = self._number(cell, column)
        if not (unit_ns := unit_ns or fields.epoch_unit(float(number))):
            raise _no_unit(cell, column)
        return as_integer(number, unit_ns)

    def _number(self, cell: str, column: Column) -> tuple[str, int | None]:
        """Its digits as Python writes them, and its unit."""
        parts = _NUMBER.fullmatch(_SPACES.sub("", cell.lower()).replace("µ", "u").replace("μ", "u"))
        if not parts or (parts[2] and parts[2] not in UNITS):
            raise _unreadable(cell, column)
        number = parts[1]
        if MAY_BE_THOUSANDS.fullmatch(number):
            if not self._has_decimal_comma:
                raise _ambiguous(number)
        elif MAY_BE_THOUSANDS.fullmatch(number.replace(".", ",")):
            self._point_before_three = number
        elif grouped := _GROUPED.fullmatch(number):
            number = number.replace(grouped[1], "")
        self._has_decimal_comma |= "," in number
        if self._has_decimal_comma and self._point_before_three:
            raise _ambiguous(self._point_before_three)
        number = number.replace(",", ".")
        if number.count(".") > 1:
            raise _unreadable(cell, column)
        return "0" + number if number[0] == "." else number, UNITS.get(parts[2], column.unit_ns)


def tokens(cell: str, column: Column) -> int:
    digits = _SPACES.sub("", cell)
    grouped = _GROUPED.fullmatch(digits)
    count = fields.count(digits)
    if count is None and grouped:
        count = fields.count(digits.replace(grouped[1], ""))
    if count is None:
        raise BadTable(f"{shorten(cell)!r} in {column.heading!r} is no count; write it like 1250")
    return count


def _no_unit(cell: str, column: Column) -> BadTable:
    role = column.role
    return BadTable(
        f"{shorten(cell)!r} in {column.heading!r} has no unit; "
        f"rename the column {role}_s, {role}_ms, {role}_us or {role}_ns"
    )


def _ambiguous(number: str) -> BadTable:
    whole, _, rest = re.split("([.,])", number)
    return BadTable(f"{number!r} is ambiguous; write {number}0 or {whole}{rest}")


def _unreadable(cell: str, column: Column) -> BadTable:
    is_instant = column.role in ("start", "end")
    form = "2026-01-31 14:05:00.250, or a number" if is_instant else "1250.5"
    return BadTable(f"{shorten(cell)!r} in {column.heading!r} is no time; write it like {form}")


def outcome(cell: str, column: Column) -> Outcome:
    typed = cell.lower()
    if column.role == "error":
        return Outcome(typed not in _FALSE, "" if typed in _TRUE + _FALSE else cell, {})
    if column.role == "success" and typed in _TRUE + _FALSE:
        return Outcome(typed in _FALSE, "", {})
    if column.role == "otel_status_code" and typed in ("0", "1", "2"):
        return Outcome(typed == "2", "", {})
    if code := _HTTP_STATUS.fullmatch(typed):
        return Outcome(False, "", {names.HTTP_STATUS: int(code[1])})  # judged as any other span's
    status = _STATUSES.get(re.sub(r"^status_?code\W?_?|[\W_]", "", typed))
    if not status:
        raise BadTable(
            f"{shorten(cell)!r} in {column.heading!r} could be a success or a failure; write ok, "
            "error or an HTTP status, or rename the column: to success for true and false, "
            "to otel_status_code for 0, 1 and 2, or to anything else if it is no status"
        )
    return Outcome(status == "error", "", {_MARKS[status]: True} if status in _MARKS else {})

"""A table of trace_id, name and value: CSV, JSON Lines or a JSON array."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from tailgate.attributes import LARGEST_SCORE
from tailgate.internal import decode_text, parse_trace_id
from tailgate_budgets import TailgateError
from tailgate_budgets.values import shorten
from tailgate_collector.files.text import BadTable, read_table

MAX_BYTES = 100 * 2**20

_COLUMNS = ("traceid", "name", "value")
_EXPECTED = "the columns trace_id, name and value"
_LONGEST_NAME = 200
_WORDS = {"true": 1.0, "false": 0.0}
_BLANKS = ("", "null", "none", "nan", "na", "n/a", "#n/a")
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NEXT_DOCUMENT = re.compile(r"\S")
_CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff]")

_Record = tuple[str, list[object]]  # where it stands, and its three values


@dataclass
class ScoreFile:
    scores: dict[tuple[int, str], float] = field(default_factory=dict)  # the last of each
    blank: int = 0  # rows without a value


def read_scores(content: bytes, file_name: str) -> ScoreFile:
    """Any mistake refuses the whole file, so that no mean is taken over a part of it."""
    found = ScoreFile()
    try:
        text = _text(content)
        records = _json_records(text) if re.match(r"\s*[\[{]", text) else _csv_records(text)
        for place, (trace, name, value) in records:
            try:
                key, number = (_trace_id(trace), _name(name)), _value(value)
            except BadTable as bad:
                raise BadTable(f"{place}: {bad}") from None
            if number is None:
                found.blank += 1
            else:
                found.scores[key] = number
        if not found.scores:
            raise BadTable(f"it holds no score; fill in {_EXPECTED}")
    except BadTable as bad:
        raise TailgateError(f"{file_name}: {bad}. No score was stored") from None
    return found


def _text(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise BadTable(f"it is over {MAX_BYTES // 2**20} MiB; split it")
    try:
        return decode_text(content)
    except UnicodeDecodeError:
        raise BadTable("it is not UTF-8 or UTF-16 text; save it as CSV UTF-8") from None


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _csv_records(text: str) -> Iterator[_Record]:
    table = read_table(text, lambda cells: set(_COLUMNS) <= set(map(_key, cells)))
    if table.header is None:
        raise BadTable(f"it has no header with {_EXPECTED}; add one")
    line, cells = table.header
    headings = [_key(cell) for cell in cells]
    if any(headings.count(column) > 1 for column in _COLUMNS):
        raise BadTable(f"line {line} repeats one of {_EXPECTED}; keep one")
    places = [headings.index(column) for column in _COLUMNS]
    for line, cells in table.rows:
        if any(cells[len(headings) :]):
            raise BadTable(
                f"line {line} has more cells than the header; "
                f"quote any with {table.delimiter!r} in it"
            )
        cells += [""] * len(headings)
        if _key(cells[places[0]]) != _COLUMNS[0]:  # joined files repeat their header
            yield f"line {line}", [cells[column] for column in places]


def _json_records(text: str) -> Iterator[_Record]:
    for number, record in enumerate(_json_values(text), start=1):
        fields = {_key(k): v for k, v in record.items()} if isinstance(record, dict) else {}
        if not fields.keys() >= set(_COLUMNS):
            raise BadTable(f"record {number} needs the keys trace_id, name and value; add them")
        yield f"record {number}", [fields[column] for column in _COLUMNS]


def _json_values(text: str) -> Iterator[object]:
    # Numbers stay text, so an id of digits alone is still read as hex.
    decoder, position = json.JSONDecoder(parse_int=str, parse_float=str), 0
    while start := _NEXT_DOCUMENT.search(text, position):
        try:
            document, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise BadTable(f"line {error.lineno} is not JSON ({error.msg}); mend it") from None
        except RecursionError:
            raise BadTable("it is nested too deeply; write one flat object a line") from None
        if isinstance(document, dict) and isinstance(document.get("data"), list):
            document = document["data"]  # a page of Langfuse's API
        yield from document if isinstance(document, list) else [document]


def _trace_id(written: object) -> int:
    if (trace := parse_trace_id(str(written).strip().lstrip("'"))) is None:
        raise BadTable(
            f"{shorten(str(written))!r} is not a trace id; write its 32 hex digits, "
            "in a spreadsheet as text"
        )
    return trace


def _name(written: object) -> str:
    name = written.strip() if isinstance(written, str) else ""
    if not 0 < len(name) <= _LONGEST_NAME or _CONTROL.search(name):
        raise BadTable(f"the name must be 1 to {_LONGEST_NAME} printable characters; mend it")
    return name


def _value(written: object) -> float | None:
    typed = shorten(str(written).strip()).lower().replace("−", "-")
    if typed in _BLANKS or typed in _WORDS:
        return _WORDS.get(typed)
    if _MAY_BE_THOUSANDS.fullmatch(typed):
        meanings = f"{typed.replace(',', '.')} or {typed.replace(',', '')}"
        raise BadTable(f"{typed!r} is ambiguous; write {meanings}")
    if match := _NUMBER.fullmatch(typed):
        number = float(Decimal(match[1].replace(",", ".")) / (100 if match[2] else 1))
        if abs(number) <= LARGEST_SCORE:
            return number
    raise BadTable(f"{typed!r} is not a score; write a number like 0.8, true or false")

"""A table of trace_id, name and value: CSV, JSON Lines or a JSON array."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from tailgate.attributes import LARGEST_SCORE
from tailgate.internal import decode_text, parse_trace_id
from tailgate_budgets import TailgateError
from tailgate_budgets.values import shorten
from tailgate_collector.files.fields import mapping, trace_id
from tailgate_collector.files.late_scores import NO_NUMBER, NO_TRACE, WORDED_TYPES
from tailgate_collector.files.text import MAY_BE_THOUSANDS, BadTable, read_table

MAX_BYTES = 100 * 2**20

_COLUMNS = ("traceid", "name", "value")
_EXPECTED = "the columns trace_id, name and value"
_LONGEST_NAME = 200
_WORDS = {"true": 1.0, "false": 0.0}
_BLANKS = ("", "null", "none", "nan", "na", "n/a", "#n/a")
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)")
_NEXT_DOCUMENT = re.compile(r"\S")
_CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff]")

_Record = tuple[str, dict[str, object]]  # where it stands, and its values by `_key`


@dataclass
class ScoreFile:
    scores: dict[tuple[int, str], float] = field(default_factory=dict)  # the last of each
    blank: int = 0  # rows without a value
    skipped: Counter[str] = field(default_factory=Counter)  # Langfuse's others, by kind


def read_scores(content: bytes, file_name: str) -> ScoreFile:
    """Any mistake refuses the whole file, so that no mean is taken over a part of it."""
    found = ScoreFile()
    try:
        text = _text(content)
        records = _json_records(text) if re.match(r"\s*[\[{]", text) else _csv_records(text)
        for place, record in records:
            if kind := _skipped_kind(record):
                found.skipped[kind] += 1
                continue
            try:
                key, number = (_trace_id(record), _name(record["name"])), _value(record["value"])
            except BadTable as bad:
                raise BadTable(f"{place}: {bad}") from None
            if number is None:
                found.blank += 1
            else:
                found.scores[key] = number
        if not found.scores and not found.skipped:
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
    for line, cells in table.rows:
        record = dict(zip(headings, table.padded((line, cells)), strict=True))
        if _key(record["traceid"]) != "traceid":  # joined files repeat their header
            yield f"line {line}", {**record}


def _json_records(text: str) -> Iterator[_Record]:
    for number, record in enumerate(_json_values(text), start=1):
        fields = {_key(k): v for k, v in record.items()} if isinstance(record, dict) else {}
        if "datatype" in fields:  # Langfuse leaves out what does not apply
            subject = mapping(fields, "subject")
            trace = subject.get("id" if subject.get("kind") == "trace" else "traceId")
            fields = {"traceid": trace, "value": None} | fields
        if not fields.keys() >= set(_COLUMNS):
            raise BadTable(f"record {number} needs the keys trace_id, name and value; add them")
        yield f"record {number}", fields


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
        if isinstance(document, dict):
            # A page of Langfuse's API, or a trace downloaded from it
            holder = mapping(document, "trace") | document
            lists = (holder.get("data"), holder.get("scores"))
            document = next((each for each in lists if isinstance(each, list)), document)
        yield from document if isinstance(document, list) else [document]


def _skipped_kind(record: dict[str, object]) -> str:
    if str(record.get("datatype")).upper() in WORDED_TYPES:
        return NO_NUMBER
    is_langfuse = not record.keys().isdisjoint(("datatype", "sessionid", "datasetrunid"))
    return NO_TRACE if is_langfuse and str(record["traceid"]).lower() in _BLANKS else ""


def _trace_id(record: dict[str, object]) -> int:
    written = str(record["traceid"]).strip().lstrip("'")
    trace = parse_trace_id(written)
    if trace is None and "datatype" in record and not _NUMBER.fullmatch(written.lower()):
        trace = trace_id(written)  # Langfuse takes any text for an id
    if trace is None:
        raise BadTable(
            f"{shorten(written)!r} is not a trace id; write its 32 hex digits, "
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
    if MAY_BE_THOUSANDS.fullmatch(typed):
        meanings = f"{typed.replace(',', '.')} or {typed.replace(',', '')}"
        raise BadTable(f"{typed!r} is ambiguous; write {meanings}")
    if match := _NUMBER.fullmatch(typed):
        number = float(Decimal(match[1].replace(",", ".")) / (100 if match[2] else 1))
        if abs(number) <= LARGEST_SCORE:
            return number
    raise BadTable(f"{typed!r} is not a score; write a number like 0.8, true or false")

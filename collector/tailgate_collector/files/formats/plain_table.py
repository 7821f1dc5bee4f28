"""A table with a span or a request in each row, under headings that people commonly use."""

import re

from tailgate import attributes as names
from tailgate_collector.decode import validity, values
from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.rows import Json, Rows, checked_ids, derived_id
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files import fields
from tailgate_collector.files.fields import (
    MADE_UP_START_NS,
    NO_DATES,
    NS_IN,
    NS_PER_S,
    mapping,
    present,
)
from tailgate_collector.files.formats import plain_cells
from tailgate_collector.files.formats.plain_columns import columns
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.text import BadTable
from tailgate_collector.span_table import KINDS, Status

_BLANKS = ("", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "nil", "-", "\\n", "<na>")
_NO_PARENT = ("root", "-1")
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0")  # pandas saves a column with gaps as floats
_ROUNDED_ID = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_POD_SUFFIX = re.compile(r"-[0-9a-z]{6,10}-[0-9a-z]{5}$")  # which a Deployment adds
_TOKEN_COUNTS = (
    names.INPUT_TOKENS,
    names.OUTPUT_TOKENS,
    names.CACHED_TOKENS,
    names.REASONING_TOKENS,
)
_LONGEST_OFFSET_NS = 365 * 86_400 * NS_PER_S


class PlainTable:
    """Raises `BadTable` where the header or a cell is ambiguous."""

    def __init__(self, rows: Rows, origin: Origin, headings: list[str]) -> None:
        self._rows, self._origin = rows, origin
        self._columns = columns(headings)
        self._requests: dict[int, int] = {}  # a hash of each row, in a table without parents
        self._numbers = plain_cells.Numbers()

    def add(self, record: Json) -> None:
        cells = {
            heading: cell
            for heading, value in record.items()
            if (cell := str(value).removeprefix("'")).lower() not in _BLANKS
        }
        row = {
            role: cells[column.heading]
            for role, column in self._columns.by_role.items()
            if column.heading in cells
        }
        with self._rows.refusing():
            self._add_span(row, cells)

    def _add_span(self, row: dict[str, str], cells: dict[str, str]) -> None:
        start_ns, end_ns = self._times(row)
        ids = self._ids(row)
        self._check_is_one_request(ids, (row.get("name"), start_ns, end_ns))
        attributes = mapping(row, "attributes")
        attributes |= {heading: cells.get(heading) for heading in self._columns.others}
        attributes |= self._model_call(row)
        failed, message = False, row.get("message", "")
        for column in self._columns.outcomes:
            if column.heading in cells:
                outcome = plain_cells.outcome(cells[column.heading], column)
                failed, message = failed or outcome.failed, message or outcome.message
                attributes |= outcome.attributes
        if end_ns is None and not failed:
            attributes[names.UNFINISHED] = True
        self._rows.add(
            ids=ids,
            times=(start_ns, start_ns if end_ns is None else end_ns),
            name=row.get("name", "span" if ids[2] else "request"),
            kind=KINDS.get(re.sub("^span_?kind[._]", "", row.get("kind", "").lower()), 0),
            status=(Status.ERROR if failed else Status.UNSET).value,
            status_message=message,
            attributes=present(attributes),
            resource=_resource(row),
        )

    def _ids(self, row: dict[str, str]) -> tuple[int, int, int]:
        trace, own, parent = (
            _id(row.get(role, "")) for role in ("trace_id", "span_id", "parent_id")
        )
        has = self._columns.by_role
        trace_id = _any_id(trace if "trace_id" in has else own, 16)
        span_id = _any_id(own, 8) if "span_id" in has else derived_id(trace_id)
        is_root = parent.lower() in _NO_PARENT or not parent.strip("0")
        return checked_ids(trace_id, span_id, 0 if is_root else _any_id(parent, 8))

    def _check_is_one_request(self, ids: tuple[int, int, int], content: object) -> None:
        if "parent_id" in self._columns.by_role:
            return
        digest = hash((ids, content))
        if self._requests.setdefault(ids[0], digest) != digest:
            raise BadTable(
                "another row has the same request's id, and nothing says which is part of which; "
                "add the columns span_id and parent_id, or give each request its own id"
            )

    def _times(self, row: dict[str, str]) -> tuple[int, int | None]:
        start_ns, end_ns = (self._instant_ns(row, role) for role in ("start", "end"))
        duration = self._columns.by_role.get("duration")
        has_both = start_ns is not None and end_ns is not None
        # A duration is often finer than the two times, but not needed beside them.
        if duration and "duration" in row and (duration.unit_ns or not has_both):
            length_ns = self._length_ns(row, "duration")
            if start_ns is not None:
                end_ns = start_ns + length_ns
            elif end_ns is not None:
                start_ns = end_ns - length_ns
        if start_ns is None:
            raise BadSpan(validity.NO_START)
        return start_ns, end_ns

    def _instant_ns(self, row: dict[str, str], role: str) -> int | None:
        if role not in row:
            return None
        column = self._columns.by_role[role]
        time_ns = self._numbers.instant_ns(row[role], column)
        if time_ns < _LONGEST_OFFSET_NS:  # counted from the start of a run
            self._origin.note(NO_DATES)
            return MADE_UP_START_NS + time_ns
        return time_ns

    def _length_ns(self, row: dict[str, str], role: str) -> int:
        return self._numbers.length_ns(row[role], self._columns.by_role[role])

    def _model_call(self, row: dict[str, str]) -> Json:
        attributes: Json = {
            key: plain_cells.tokens(row[key], self._columns.by_role[key])
            for key in _TOKEN_COUNTS
            if key in row
        }
        if names.REQUEST_MODEL in row:
            attributes[names.REQUEST_MODEL] = row[names.REQUEST_MODEL]
        if "ttft" in row and (ttft_ns := self._length_ns(row, "ttft")):
            if attributes:
                attributes[names.TIME_TO_FIRST_CHUNK] = ttft_ns / NS_PER_S
            else:
                attributes[names.FIRST_TOKEN_MS] = ttft_ns / NS_IN["ms"]
                return attributes
        if attributes.get(names.OUTPUT_TOKENS) or names.TIME_TO_FIRST_CHUNK in attributes:
            attributes[names.OPERATION] = "chat"
        return attributes


def _id(cell: str) -> str:
    if _ROUNDED_ID.fullmatch(cell):
        raise BadTable(f"{cell!r} is an id that has lost digits; save the ids as text")
    whole = _WHOLE_FLOAT.fullmatch(cell)
    return whole[1] if whole else cell.removeprefix("0x")


def _any_id(written: str, size: int) -> int | None:
    if written == "0":  # rows are often numbered from it
        return derived_id(written)
    return fields.trace_id(written) if size == 16 else any_id(written, size)


def _resource(row: dict[str, str]) -> str:
    service = row.get("service") or _POD_SUFFIX.sub("", row.get("pod", ""))
    own = {key: row.get(key) for key in (names.RELEASE, names.ENVIRONMENT)}
    return values.to_json(
        present(mapping(row, "resource")) | present({names.SERVICE: service} | own)
    )

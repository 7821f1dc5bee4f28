"""What the headings of a plain table of spans or requests mean."""

import re
from collections import defaultdict
from dataclasses import dataclass

from tailgate import attributes as names
from tailgate_collector.files.chunks import UnknownFormat
from tailgate_collector.files.fields import NS_IN
from tailgate_collector.files.text import BadTable

# Each role's spellings, without case or punctuation. The first wins if a table has several.
_SPELLINGS = {
    "trace_id": "traceid trace requestid reqid correlationid",
    "span_id": "spanid id",
    "parent_id": "parentid parentspanid parent parentspan",
    "name": "name spanname operationname operation action step endpoint route path",
    "start": "start starttime startedat started starttimestamp begin begintime timestamp ts time",
    "end": "end endtime endedat ended endtimestamp finish finishtime finishedat completedat stop",
    "duration": "duration latency elapsed elapsedtime responsetime totaltime e2elatency dur took",
    "ttft": "ttft timetofirsttoken firsttoken",
    "service": "service servicename",
    "pod": "podname pod",
    "kind": "kind spankind",
    "message": "statusmessage",
    "attributes": "attributes",
    "resource": "resource",
    names.RELEASE: "release version serviceversion",
    names.ENVIRONMENT: "environment env",
    names.REQUEST_MODEL: "model modelname",
    names.INPUT_TOKENS: "inputtokens prompttokens tokensin",
    names.OUTPUT_TOKENS: "outputtokens completiontokens tokensout",
    names.CACHED_TOKENS: "cachedtokens",
    names.REASONING_TOKENS: "reasoningtokens",
    # A table may have several of these, and any one of them can fail a row.
    "status": "status statuscode httpstatus httpstatuscode httpcode responsecode outcome result "
    "state spanstatus responsestatus httpresponsestatuscode",
    "otel_status_code": "otelstatuscode",
    "error": "error errormessage errormsg errortype errorcode err exception failed failure "
    "iserror haserror timedout",
    "success": "success ok succeeded successful issuccess",
}
_ROLES = {word: role for role, words in _SPELLINGS.items() for word in words.split()}
_TIMED = ("start", "end", "duration", "ttft")
_OUTCOMES = ("status", "otel_status_code", "error", "success")
_UNIT_WORDS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec milli millis milliseconds",
    "us": "us usec micro micros microseconds",
    "ns": "ns nsec nano nanos nanoseconds",
}
UNITS = {word: NS_IN[unit] for unit, words in _UNIT_WORDS.items() for word in words.split()}
_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])")
_FILLERS = ("unix", "epoch", "utc", "in")
_JOINED_UNIT = re.compile("(duration|latency|ttft|.+time)(?:unix)?(ms|us|ns|nano|millis)")


@dataclass(frozen=True)
class Column:
    heading: str
    role: str
    unit_ns: int | None = None


@dataclass(frozen=True)
class Columns:
    by_role: dict[str, Column]
    outcomes: list[Column]
    others: list[str]  # which become attributes


def is_header(headings: list[str]) -> bool:
    """Whether it has an id and a time, or two times. `columns` says what it lacks."""
    roles = {column.role for column in map(_column, headings)}
    is_scores = "value" in map(str.lower, headings)
    times = len(roles & {"start", "end", "duration"})
    return times >= 2 or (times == 1 and "trace_id" in roles and not is_scores)


def columns(headings: list[str]) -> Columns:
    """Raises `BadTable` or `UnknownFormat` if one is missing, or if two could be the same one."""
    found: dict[str, list[Column]] = defaultdict(list)
    for column in map(_column, headings):
        found[column.role].append(column)
    outcomes = [column for role in _OUTCOMES for column in found.pop(role, [])]
    by_role = {role: _chosen(role, rivals) for role, rivals in found.items() if role}
    roles = by_role.keys()
    if "trace_id" not in roles and "span_id" not in roles:  # it may be about anything
        raise UnknownFormat("a table without ids; if a column has them, name it trace_id")
    if "trace_id" not in roles and "parent_id" in roles:
        raise BadTable("no column says which request a row belongs to; name it trace_id")
    if "parent_id" in roles and "span_id" not in roles:
        raise BadTable("it has parents, but no column of the rows' own ids; name it span_id")
    if len(roles & {"start", "end", "duration"}) < 2:
        raise UnknownFormat("a table without two of the columns start, end and duration_ms")
    used = {column.heading for column in (*by_role.values(), *outcomes)}
    return Columns(by_role, outcomes, [each for each in headings if each and each not in used])


def _stem_and_unit(heading: str) -> tuple[str, int | None]:
    """A unit is a word of its own, so `Durations` is not in seconds."""
    words = [word.lower() for word in _WORD.findall(re.sub("[µμ]", "u", heading))]
    whole = "".join(words)
    unit_ns = UNITS.get(words[-1]) if words else None
    stem = "".join(word for word in words[: -1 if unit_ns else None] if word not in _FILLERS)
    if not unit_ns and (joined := _JOINED_UNIT.fullmatch(whole)):
        stem, unit_ns = joined[1], UNITS[joined[2]]
    return (stem, unit_ns) if _ROLES.get(stem) in _TIMED else (whole, None)


def _column(heading: str) -> Column:
    stem, unit_ns = _stem_and_unit(heading)
    return Column(heading, _ROLES.get(stem, ""), unit_ns)


def _chosen(role: str, rivals: list[Column]) -> Column:
    usual = (_SPELLINGS[role].split()[0], "starttime", "endtime")
    preferred = [column for column in rivals if _stem_and_unit(column.heading)[0] in usual]
    first, *others = preferred or rivals
    if others:
        raise BadTable(
            f"the columns {first.heading!r} and {others[0].heading!r} could both be the "
            f"{role.rpartition('.')[2]}; rename or remove the one that is not"
        )
    return first

"""Ids, times and nested values, as exports write them. Each raises `BadSpan` if it cannot read."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from tailgate_collector.decode import validity, values
from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.rows import Json, as_integer, as_text
from tailgate_collector.decode.validity import BadSpan

NS_PER_S = 10**9
NS_IN = {"s": NS_PER_S, "ms": 10**6, "us": 10**3, "ns": 1}
MADE_UP_START_NS = 1_577_836_800 * NS_PER_S  # 2020-01-01 UTC, for a file without dates
NO_DATES = "its times have no date, so they are counted from 2020-01-01 UTC."

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UUID = re.compile("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_COUNT = re.compile(r"[0-9]{1,18}(\.0+)?")  # pandas saves a column with gaps as floats
_EPOCH_NUMBER = re.compile(r"[0-9]{10,19}(\.[0-9]+)?")


def trace_id(written: Any) -> int | None:
    """A UUID keeps its digits, so that the trace can be found by it."""
    is_uuid = isinstance(written, str) and _UUID.fullmatch(written)
    return any_id(written.replace("-", "") if is_uuid else written, 16)


def moment(written: Any) -> datetime:
    """ISO 8601, in UTC unless it names an offset."""
    try:
        parsed = datetime.fromisoformat(as_text(written).strip(' "'))
    except ValueError:
        raise BadSpan(validity.WRONG_TYPE) from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def time_ns(written: Any) -> int:
    """From ISO 8601, or from a count since 1970."""
    if _EPOCH_NUMBER.fullmatch(str(written)) and (unit := epoch_unit(float(written))):
        return as_integer(written, unit)
    return (moment(written) - _EPOCH) // _MICROSECOND * 1000


def epoch_unit(number: float) -> int | None:
    """The nanoseconds in the one unit that puts `number` between the years 2001 and 2286."""
    return next((unit for unit in NS_IN.values() if 1e18 <= number * unit < 1e19), None)


def interval(start: Any, end: Any) -> tuple[int, int]:
    if not start or not end:
        raise BadSpan(validity.NO_END if start else validity.NO_START)
    return time_ns(start), time_ns(end)


def count(written: Any) -> int | None:
    return as_integer(written) if _COUNT.fullmatch(str(written)) else None


def mapping(value: Any, *path: str) -> Json:
    """The object at `path`, or an empty one. Exports write some objects as JSON text."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, dict):
        return {}
    return mapping(value.get(path[0]), *path[1:]) if path else value


def present(attributes: Json) -> values.Attributes:
    """Those that have a value, made fit to store."""
    kept: values.Attributes = {}
    for key, value in attributes.items():
        if value not in (None, "", []):
            values.put(kept, key, values.plain(value))
    return kept

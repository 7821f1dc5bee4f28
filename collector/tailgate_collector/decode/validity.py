"""Which spans are refused, and the words for why. Every format is judged here."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailgate_collector.decode.limits import MAX_DURATION_DAYS

BAD_TRACE_ID = "has no valid trace id"
BAD_SPAN_ID = "has no valid span id"
BAD_PARENT_ID = "has an invalid parent id"
NO_START = "has no start time"
NO_END = "has no end time"
TIME_OUT_OF_RANGE = "has a time out of range"
ENDS_BEFORE_START = "ends before it starts"
TOO_LONG = f"lasts more than {MAX_DURATION_DAYS} days"
WRONG_TYPE = "has a field of the wrong type"

_MAX_TIME_NS = 2**63 - 1
_MAX_DURATION_NS = MAX_DURATION_DAYS * 86_400 * 10**9

Mask = NDArray[np.bool_]


class BadSpan(Exception):
    """Refuses one span. The argument is the reason."""


def check_times(start_ns: int, end_ns: int) -> None:
    if not (0 <= start_ns <= _MAX_TIME_NS and end_ns <= _MAX_TIME_NS):
        raise BadSpan(TIME_OUT_OF_RANGE)
    if end_ns < start_ns:
        raise BadSpan(ENDS_BEFORE_START)
    if end_ns - start_ns > _MAX_DURATION_NS:
        raise BadSpan(TOO_LONG)


def plainly_valid(span: Any) -> bool:
    """Whether one protobuf span has none of the faults that are otherwise found by the column."""
    start_ns, end_ns = span.start_ns, span.end_ns
    return bool(
        0 < start_ns <= end_ns <= min(start_ns + _MAX_DURATION_NS, _MAX_TIME_NS)
        and (len(span.trace_id), len(span.span_id), len(span.parent_id) or 8) == (16, 8, 8)
        and any(span.trace_id)
        and any(span.span_id)
    )


def time_faults(start_ns: NDArray[np.uint64], end_ns: NDArray[np.uint64]) -> dict[str, Mask]:
    """`check_times` for whole columns of OTLP times, in which 0 means unset."""
    return {
        NO_START: start_ns == 0,
        NO_END: end_ns == 0,
        TIME_OUT_OF_RANGE: (start_ns | end_ns) > _MAX_TIME_NS,
        ENDS_BEFORE_START: end_ns < start_ns,
        TOO_LONG: end_ns - start_ns > _MAX_DURATION_NS,
    }


def tally(faults: dict[str, Mask]) -> tuple[Mask, Counter[str]]:
    """The spans without a fault, and a count of the others, each under its first fault."""
    valid = ~np.logical_or.reduce(list(faults.values()))
    refused: Counter[str] = Counter()
    if not valid.all():
        uncounted = ~valid
        for reason, faulty in faults.items():
            refused[reason] = int(np.count_nonzero(faulty & uncounted))
            uncounted &= ~faulty
    return valid, +refused

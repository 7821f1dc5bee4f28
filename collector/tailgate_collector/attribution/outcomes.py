"""Decides how each span ended."""

import polars as pl

from tailgate.internal import outcomes
from tailgate_collector.span_table import Status

_is_unset = pl.col("status") == Status.UNSET.value
_response = pl.col("response_status").fill_null(0)
_hung_up = _is_unset & (_response == outcomes.CANCELLED_STATUS)
_failing = (_response >= outcomes.FIRST_FAILING_STATUS) | _response.is_in(
    [float(status) for status in outcomes.OTHER_FAILING_STATUSES]
)
_raised = (pl.col("status") == Status.ERROR.value) | _is_unset & pl.col("names_error")
_cancelled = pl.col("cancelled").fill_null(False) | _hung_up
_failed = ~_cancelled & (
    _raised.fill_null(False) & ~pl.col("control_flow").fill_null(False)
    | _failing & (pl.col("status") != Status.OK.value)
)

OUTCOMES = {
    "cancelled": _cancelled,
    "failed": _failed,
    "unfinished": pl.col("unfinished").fill_null(False) & ~_cancelled & ~_failed,
    "rejected": (_response >= outcomes.FIRST_REJECTING_STATUS) & ~_cancelled & ~_failed,
}

STATUS = (
    pl.when("cancelled")
    .then(pl.lit("cancelled"))
    .when("failed")
    .then(pl.lit("error"))
    .when("unfinished")
    .then(pl.lit("unfinished"))
    .otherwise(pl.lit("ok"))
)

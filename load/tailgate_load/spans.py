"""A run's log as spans, each from the moment at which its request was due."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson
import polars as pl

from tailgate import attributes as names
from tailgate.internal import outcomes
from tailgate_collector.decode import values
from tailgate_collector.decode.rows import Rows
from tailgate_collector.span_table import Kind, Status
from tailgate_load.inputs.bodies import case_name
from tailgate_load.log import Log
from tailgate_load.plan import SPANS_PER_WRITE
from tailgate_load.targets.exchange import ABANDONED

SERVICE = "tailgate-load"


def as_spans(
    log: Log, kind: Kind, shared: Mapping[str, Any], bodies: Sequence[Any] = ()
) -> Iterator[pl.DataFrame]:
    """`shared` has the attributes of every span, the action and the run among them.

    Several `bodies`, which were sent in turn, are each a test case.
    """
    cases = [values.plain(case_name(body)) for body in bodies[: len(log)] if len(bodies) > 1]
    rows, resource = Rows(), values.to_json({names.SERVICE: SERVICE})
    common = {key: values.plain(value) for key, value in shared.items() if value is not None}
    for row, lag_ms in enumerate(log.lags_ms().round(3).tolist()):
        attributes = common | orjson.loads(log.facts[row]) | {names.LOAD_LAG_MS: lag_ms}
        if cases:
            attributes.setdefault(names.TEST_CASE, cases[row % len(cases)])
        for name, score in log.scores.get(row, {}).items():
            values.put(attributes, names.SCORE_PREFIX + name, score)
        status, error = Status.OK, log.errors.get(row)
        if error == ABANDONED:
            status, attributes[names.CANCELLED] = Status.UNSET, True
        elif error and _is_rejection(attributes.get(names.HTTP_STATUS, 0)):
            status = Status.UNSET  # the collector reads the code, as it does a server's
        elif error:
            status, attributes[names.ERROR_TYPE] = Status.ERROR, error
        rows.add(
            ids=(log.trace_hi[row] << 64 | log.trace_lo[row], log.span_id[row], 0),
            times=(log.epoch_ns + log.due_ns[row], log.epoch_ns + log.end_ns[row]),
            name=common[names.ACTION],
            kind=kind.value,
            status=status.value,
            status_message=error or "",
            attributes=attributes,
            resource=resource,
            scope="tailgate.load",
        )
        if len(rows) == SPANS_PER_WRITE or row == len(log) - 1:
            yield rows.take().spans


def _is_rejection(status: int) -> bool:
    return status >= outcomes.FIRST_REJECTING_STATUS and not outcomes.is_failing_status(status)

"""A score that a file holds, as the span that brings it to its trace."""

from tailgate.attributes import LATE_SCORE_SPAN, SCORE_PREFIX
from tailgate_collector.decode import values
from tailgate_collector.decode.rows import Rows, derived_id
from tailgate_collector.span_table import Kind, Status

# Langfuse's scores that no request can take
WORDED_TYPES = ("CATEGORICAL", "TEXT", "CORRECTION")
NO_NUMBER = "scores skipped for being a category or text"
NO_TRACE = "scores skipped for belonging to a session or a dataset run"


def add_late_score(rows: Rows, trace_id: int, name: str, value: float, time_ns: int) -> None:
    """Its id follows from its name, so a newer value replaces the span and nothing piles up."""
    attributes: values.Attributes = {}
    values.put(attributes, SCORE_PREFIX + name, value)
    rows.add(
        ids=(trace_id, derived_id(LATE_SCORE_SPAN, name), 0),
        times=(time_ns, time_ns),
        name=LATE_SCORE_SPAN,
        kind=Kind.INTERNAL.value,
        status=Status.UNSET.value,
        attributes=attributes,
        resource="{}",
    )

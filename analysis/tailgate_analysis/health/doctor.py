"""Says what is wrong with an instrumentation, worst first."""

from dataclasses import dataclass

import polars as pl

from tailgate_analysis.health import arrivals, requests, spans
from tailgate_analysis.health.collector import Problem
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted
from tailgate_sql.read import KEYS

# The newest, so that a fault soon stops being reported once it is mended.
MOST_REQUESTS = 5000
_MOST_SPANS = 250_000
_REQUEST_COLUMNS = (
    *("action", "service", "release", "duration_ms", "status", "rejected", "ttft_ms"),
    *("ttft_is_first_byte", "model_calls", "input_tokens", "output_tokens", "step_ids"),
    "step_critical",
)
_SPAN_COLUMNS = (
    *("trace", "span", "request", "name", "step", "service", "scope", "kind", "shift_ns"),
    *("call_id", "streaming"),
)


@dataclass(frozen=True)
class Diagnosis:
    requests: int  # how many were examined
    problems: list[Problem]

    @property
    def headline(self) -> str:
        examined = counted(self.requests, "recent request")
        if not self.problems:
            return f"The instrumentation is healthy: nothing is wrong in {examined}"
        found = counted(len(self.problems), "problem")
        return f"{found} in {examined}, worst first" if self.requests else f"{found}, worst first"


def diagnose(traffic: Traffic) -> Diagnosis:
    """Lost traffic comes first, then figures that may be wrong, then those that are missing."""
    reader, lost = traffic.reader, list(arrivals.lost_traffic(traffic.source))
    latest = reader.requests(
        traffic.scope.filter,
        *KEYS,
        *_REQUEST_COLUMNS,
        order_by=["-started_at"],
        limit=MOST_REQUESTS,
    )
    if latest.is_empty():
        return Diagnosis(0, [*lost, arrivals.no_requests(traffic)])
    steps = pl.col("step_ids").list.eval(pl.element().replace_strict(reader.step_names()))
    latest = latest.with_columns(steps=steps)
    inner = reader.first_spans(latest, *_SPAN_COLUMNS, limit=_MOST_SPANS)
    found = [
        *lost,
        *(Problem(fault.what, fault.advice) for fault in traffic.sampling_faults),
        requests.first_bytes(latest),
        requests.unfinished(latest),
        requests.shared_names(traffic.shared_names),
        requests.detached_steps(latest),
        spans.ids_in_names(inner, latest),
        spans.clock_skew(inner),
        arrivals.fast_clocks(traffic.source),
        spans.calls_seen_twice(inner, latest),
        requests.unexplained_time(latest),
        spans.no_first_token(inner, latest),
        requests.no_tokens(latest),
        requests.no_service(latest),
        requests.no_release(latest),
    ]
    return Diagnosis(len(latest), [problem for problem in found if problem])

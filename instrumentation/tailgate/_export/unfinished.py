"""Copies of requests that run long, so that one whose process is killed does not vanish.

The collector keeps the latest of these until the real span replaces it.
"""

from copy import copy
from time import perf_counter_ns

from tailgate import attributes as names
from tailgate._core.request import Request
from tailgate._core.span import Span
from tailgate._core.state import state
from tailgate._export.encode import encode_span
from tailgate._export.transport import Batch

_MOST_IN_BATCH = 1000
_FIRST_NS = 1_000_000_000
_GROWTH = 1.6  # of the age, from one copy to the next


def overdue_requests(*, exiting: bool) -> list[Request]:
    """Those whose next copy is due. As the process exits, that is all of them."""
    now, overdue = perf_counter_ns(), []
    for span_id, reference in state.open_requests.copy().items():
        if (request := reference()) is None:
            state.open_requests.pop(span_id, None)
        elif exiting or now - request.start_ns >= max(request.next_report_ns, _FIRST_NS):
            overdue.append(request)
    return overdue


def unfinished_batch(requests: list[Request]) -> Batch:
    batch = Batch()
    batch.spans = list(filter(None, map(_unfinished_copy, requests[:_MOST_IN_BATCH])))
    batch.encoded = {"tailgate": list(map(encode_span, batch.spans))}
    return batch


def _unfinished_copy(request: Request) -> Span | None:
    """None if it has ended meanwhile."""
    now, twin = perf_counter_ns(), copy(request)
    request.next_report_ns = int((now - request.start_ns) * _GROWTH)
    if twin.end_ns or request.span_id not in state.open_requests:
        return None
    twin.tags = {**(twin.tags or {}), names.UNFINISHED: True}
    twin.action_spec()  # on the copy, since naming a route changes the span
    twin.end_ns, twin.outer = now, None
    return twin

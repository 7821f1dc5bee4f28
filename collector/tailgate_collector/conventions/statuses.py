"""How HTTP, gRPC and exceptions say that a span failed."""

import polars as pl
from google.rpc import code_pb2

from tailgate import attributes as names
from tailgate.internal import outcomes
from tailgate_collector.conventions.signals import Convention, flag, number, text, true_when
from tailgate_collector.span_table import Status

# The gRPC codes that blame the caller, as HTTP would say them.
_NO_FAILURE = {
    "OK": 200,
    "CANCELLED": outcomes.CANCELLED_STATUS,
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "OUT_OF_RANGE": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
}
_GRPC_AS_HTTP = {
    str(written).lower(): _NO_FAILURE.get(name, outcomes.FIRST_FAILING_STATUS)
    for name, code in code_pb2.Code.items()
    for written in (name, code)
}
_grpc_code = text("rpc.grpc.status_code", "rpc.response.status_code", "grpc.status_code")
_grpc_status = _grpc_code.str.to_lowercase().replace_strict(_GRPC_AS_HTTP, default=None)

_http_status = number(*outcomes.STATUS_KEYS)
# Envoy's way to say that the caller left before any response.
_hung_up = (_http_status == 0) & text("response_flags").str.contains(r"\bDC\b")

CONTROL_FLOW = "|".join(
    rf"(?:{package}\.[\w.]*)?{name}" for name, package in outcomes.CONTROL_FLOW.items()
)
_EXCEPTION = r'"exception\.type":\s*"'
_exceptions = pl.col("events").str.count_matches(_EXCEPTION).fill_null(0)
_raised_only_control_flow = (
    pl.col("events").str.count_matches(f'{_EXCEPTION}(?:{CONTROL_FLOW})"') == _exceptions
)
_NAMED_FIRST = rf"^(?:{CONTROL_FLOW})(?:[:(]|$)"
_described_as_control_flow = pl.col("status_message").str.contains(_NAMED_FIRST)

CONVENTION: Convention = {
    # gRPC answers with HTTP's 200 whatever its own code.
    "response_status": pl.max_horizontal(
        _grpc_status, _http_status, pl.when(_hung_up).then(outcomes.CANCELLED_STATUS)
    ),
    "names_error": true_when((text(names.ERROR_TYPE) != "") | flag("error")),
    "control_flow": true_when(text(names.ERROR_TYPE).str.contains(_NAMED_FIRST)),
}
EXCEPTIONS: Convention = {
    "control_flow": pl.when(pl.col("status") == Status.ERROR.value).then(
        pl.when(_exceptions > 0)
        .then(_raised_only_control_flow)
        .otherwise(_described_as_control_flow)
    ),
}

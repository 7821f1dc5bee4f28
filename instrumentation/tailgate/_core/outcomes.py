"""What counts as a failure, for the SDK, the collector and the load generator alike."""

STATUS_KEYS = ("http.response.status_code", "http.status_code")
FIRST_REJECTING_STATUS = 400  # a request that was turned down is no error, and no success
FIRST_FAILING_STATUS = 500
OTHER_FAILING_STATUSES = (408, 429)
CANCELLED_STATUS = 499

# Exceptions by which frameworks pause, reschedule or redirect work, and the packages they are in.
CONTROL_FLOW = {
    "GraphBubbleUp": "langgraph",
    "GraphInterrupt": "langgraph",
    "NodeInterrupt": "langgraph",
    "ParentCommand": "langgraph",
    "Retry": "celery",
    "Ignore": "celery",
    "CallDeferred": "pydantic_ai",
    "ApprovalRequired": "pydantic_ai",
    "ModelRetry": "pydantic_ai",
    "WaitingForEvent": "workflows",
    "ContinueAsNewError": "temporalio",
    "RerunException": "streamlit",
    "StopException": "streamlit",
}
_WEB_FRAMEWORKS = ("starlette", "werkzeug", "aiohttp")


def is_failing_status(status: int) -> bool:
    return status >= FIRST_FAILING_STATUS or status in OTHER_FAILING_STATUSES


def is_control_flow(error: BaseException) -> bool:
    return any(CONTROL_FLOW.get(kind.__name__) == _package(kind) for kind in type(error).__mro__)


def response_status(error: BaseException) -> int | None:
    """The status, if the exception is a web framework's way to answer with one."""
    for kind in type(error).__mro__:
        if kind.__name__ == "HTTPException" and _package(kind) in _WEB_FRAMEWORKS:
            status = getattr(error, "status_code", None) or getattr(error, "code", None)
            return status if isinstance(status, int) else None
    return None


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]

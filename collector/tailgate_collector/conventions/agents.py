"""Where each convention keeps a session's id, and a tool's name and arguments."""

import polars as pl

from tailgate import attributes as names
from tailgate_collector.conventions.signals import Convention, text

_THREAD_KEYS = ("session_id", "thread_id", "conversation_id")
# LangSmith's `langsmith.trace.session_id` is a project, and no conversation.
_SESSION_KEYS = (
    names.SESSION,
    "gen_ai.conversation.id",
    "langfuse.session.id",
    *(f"langsmith.metadata.{key}" for key in _THREAD_KEYS),
    *(f"traceloop.association.properties.{key}" for key in _THREAD_KEYS),
    "mlflow.trace.session",
    "ai.telemetry.metadata.sessionId",
)

CONVENTION: Convention = {
    # MLflow writes a value as JSON.
    "session_id": pl.coalesce(
        text(key).str.strip_chars('"').replace("", None) for key in _SESSION_KEYS
    ),
}

# Read only from the spans of tools, as on other spans some of these hold whole prompts.
TOOL_NAME_KEYS = (names.TOOL_NAME, "tool.name", "ai.toolCall.name", "traceloop.entity.name")
TOOL_ARGUMENT_KEYS = (
    names.TOOL_DIGEST,
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "input.value",
    "traceloop.entity.input",
    "langfuse.observation.input",
    "mlflow.spanInputs",
    "gen_ai.prompt",  # LangSmith
)
_HIDDEN = ["", "__REDACTED__"]
_written = pl.coalesce(TOOL_ARGUMENT_KEYS).replace(_HIDDEN, None)
# OpenLLMetry writes LangChain's metadata, which differs for every call, after the arguments.
TOOL_ARGUMENTS = pl.coalesce(_written.str.extract(r'^\{"input_str": ("(?:[^"\\]|\\.)*")'), _written)

"""What one chunk of a stream holds, whichever API or framework it came from."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tailgate._frames import providers
from tailgate._frames.flags import (
    CONTENT,
    DETAILS,
    FAILED,
    LAST,
    REASONING,
    TOOL_CALL,
    UNKNOWN,
    Fields,
    either,
    fields,
    is_text,
)

_READERS: dict[str, Callable[[Fields], int]] = {
    "content_block_delta": providers.anthropic_delta,
    "response.output_text.delta": providers.openai_text_delta,
    "content-delta": providers.cohere_delta,
    "message-end": providers.cohere_end,
    "stream-end": providers.cohere_end,
}
_FIXED = {
    "message_start": DETAILS,
    "message_delta": DETAILS | LAST,
    "message_stop": LAST,
    **dict.fromkeys(("tool-call-delta", "tool-calls-chunk", "tool-input-delta"), TOOL_CALL),
    **dict.fromkeys(("TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"), TOOL_CALL),
    "tool-plan-delta": REASONING,
    "RUN_FINISHED": LAST,
    "input_json": 0,  # Anthropic's stream helper repeats each delta as an event of its own
}
# Any other name of an event is read by its words; the first match counts.
_NAMES = (
    (r"^(run|stream|chat|server)?_?(error|failed|failure|exception)$", FAILED),
    (r"^(stream_)?(done|end|finish(ed)?|complete(d)?|close|stop|abort|eos)$", LAST),
    (r"start|begin|open|_end$|_stop$|_finished$|^finish_|ping|keep_?alive|heartbeat|connect", 0),
    (r"^metadata$|signature|citation|snapshot|tool|^state_|^source|^data_|^debug$", 0),
    (r"reason|think|thought", REASONING),
    (r"token|text|delta|chunk|content|answer|message|^data$|(model|llm)_stream", CONTENT),
)
_TEXT_KEYS = ("content", "text", "token", "delta", "textDelta", "answer", "chunk", "response")
# Anthropic, OpenAI Responses, Cohere, the Vercel AI SDK and AG-UI, which all have a last frame.
_PROTOCOLS = (
    *("message_start", "content_block_", "response.", "message-start", "content-delta"),
    *("stream-start", "text-generation", "text-start", "text-delta", "start-step"),
    *("RUN_STARTED", "TEXT_MESSAGE_"),
)


def classify(chunk: Any) -> int:
    kind = type(chunk)
    if kind is str or kind is bytes:
        return CONTENT if chunk else 0
    found = chunk if kind is dict else getattr(chunk, "__dict__", None) or fields(chunk)
    if choices := found.get("choices"):
        choice = choices[0]
        if type(choice) is not dict:
            choice = getattr(choice, "__dict__", None) or fields(choice)
        if choice.get("finish_reason") is None and found.get("usage") is None:
            delta = choice.get("delta")
            text = delta.get("content") if type(delta) is dict else getattr(delta, "content", None)
            if text and type(text) is str:
                return CONTENT
        return providers.openai_chat(choices) | (FAILED if found.get("error") else 0)
    name = found.get("type") or found.get("event_type")
    if type(name) is str and name in _READERS:  # the commonest events, without another call
        return _READERS[name](found)
    if isinstance(name, str):
        return _typed(getattr(name, "value", name), found)
    if found.get("error") or found.get("status") == "error":
        return FAILED
    if choices is not None:
        return DETAILS | LAST if found.get("usage") else DETAILS
    if "done" in found and ("model" in found or "message" in found or "response" in found):
        return providers.ollama(found)
    if found:
        return _untyped(found)
    if isinstance(chunk, list | tuple) and chunk:  # LangGraph pairs a message with its metadata
        return classify(chunk[0]) if fields(chunk[0]) else UNKNOWN
    if isinstance(chunk, str):
        return CONTENT if chunk else 0
    return 0 if chunk is None or isinstance(chunk, dict | list | tuple) else UNKNOWN


def _typed(name: str, found: Fields) -> int:
    if reader := _READERS.get(name):
        return reader(found)
    if name in _FIXED:
        return _FIXED[name]
    if name.startswith("response."):
        return providers.openai_response(name, found)
    meaning = _meaning(name)
    if meaning == LAST and either(found, "finishReason", "finish_reason") == "error":
        return LAST | FAILED
    if meaning not in (CONTENT, REASONING):
        return meaning
    if "snapshot" in found:  # Anthropic's stream helper again
        return 0
    flags = _text_in(found, (*_TEXT_KEYS, "thinking", "data", "value"))
    details = DETAILS if found.get("usage_metadata") else 0  # LangChain's
    return (meaning if is_text(flags) else flags) | details


def _untyped(found: Fields) -> int:
    if "candidates" in found or "usageMetadata" in found or "promptFeedback" in found:
        return providers.gemini(found)
    if not providers.BEDROCK_EVENTS.isdisjoint(found):
        return providers.bedrock(found)
    if len(found) == 1 and str(next(iter(found))).endswith("Exception"):  # Bedrock's
        return FAILED
    if isinstance(name := found.get("event"), str):
        return _named(name, found.get("data", {**found, "event": None}))
    if "data" in found and (len(found) == 1 or "event" in found):  # as Mistral wraps each chunk
        return classify(found["data"])
    flags = _text_in(found, _TEXT_KEYS)
    if found.get("stop") is True or found.get("done") is True:
        return (flags if is_text(flags) else 0) | DETAILS | LAST
    has_usage = "usage" in found or "timings" in found or "usage" in fields(found.get("metadata"))
    return DETAILS if has_usage and flags == UNKNOWN else flags


def _named(name: str, data: Any) -> int:
    """A server-sent event with a name."""
    meaning = _meaning(name)
    if meaning != FAILED and has_last_frame(data):
        return classify(data)
    if name in _FIXED or name in _READERS:
        return _typed(name, fields(data))
    if meaning not in (CONTENT, REASONING):
        return meaning
    flags = classify(data)
    return meaning if flags == CONTENT else flags


@lru_cache(maxsize=512)
def _meaning(name: str) -> int:
    words = re.sub(r"[-./ ]", "_", name[:64].lower())
    return next((flags for pattern, flags in _NAMES if re.search(pattern, words)), UNKNOWN)


def _text_in(found: Fields, keys: tuple[str, ...]) -> int:
    """Unknown if it has none of the keys under which applications put text."""
    flags = UNKNOWN
    for key in keys:
        if key in found:
            value = found[key]
            is_plain = value is None or isinstance(value, str | list)
            flags = providers.blocks(value) if is_plain else classify(value)
            if flags:
                break
    return flags


def has_last_frame(chunk: Any) -> bool:
    """Whether the chunk is of a protocol that marks its end, so that a cut can be told."""
    found = fields(chunk)
    if "data" in found and "type" not in found:
        found = fields(found["data"])
    name = found.get("type") or found.get("event_type")
    if isinstance(name, str) and name.startswith(_PROTOCOLS):
        return True
    return (
        "choices" in found
        or "candidates" in found
        or ("done" in found and "model" in found)
        or ("stop" in found and "content" in found)  # llama.cpp's own route
        or not providers.BEDROCK_EVENTS.isdisjoint(found)
    )

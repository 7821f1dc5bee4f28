"""What one chunk of a model's stream holds, whichever API it came from."""

import json
from collections.abc import Mapping
from typing import Any

# Bits. A chunk that is exactly CONTENT needs no further look, which keeps the common case cheap.
CONTENT = 1
REASONING = 2
DETAILS = 4  # may hold usage, timings or the model's name
LAST = 8  # the model has finished, though usage may follow
FAILED = 16

_OUTPUT_FIELDS = ("content", "refusal", "tool_calls", "function_call", "audio")
_REASONING_FIELDS = ("reasoning", "reasoning_content", "thinking")
_EVENTS = {
    "message_start": DETAILS,
    "message_delta": DETAILS | LAST,
    "message_stop": LAST,
    "response.completed": DETAILS | LAST,
    "response.incomplete": DETAILS | LAST,
    "response.failed": DETAILS | LAST | FAILED,
    "error": FAILED,
    # Anthropic's stream helper repeats each delta as one of these.
    **dict.fromkeys(("text", "thinking", "input_json", "signature", "citation"), 0),
    **dict.fromkeys(("ping", "keepalive", "content_block_start", "content_block_stop"), 0),
}
_SSE_WITHOUT_DATA = (":", "event:", "id:", "retry:")
_NOTHING: Mapping[str, Any] = {}


def fields(value: Any) -> Mapping[str, Any]:
    """A dict's items or an object's attributes. Asking pydantic for a missing one is slow."""
    if type(value) is dict:
        return value
    if value is None:
        return _NOTHING
    own: Mapping[str, Any] | None = getattr(value, "__dict__", None)
    if own:
        extra = getattr(value, "__pydantic_extra__", None)
        return {**own, **extra} if extra else own
    if isinstance(value, Mapping):
        return value
    declared = getattr(value, "_fields", None) or getattr(value, "__slots__", ())
    return {name: getattr(value, name, None) for name in declared}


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
            if delta.get("content") if type(delta) is dict else getattr(delta, "content", None):
                return CONTENT
        return _openai_chat(choices)
    if choices is not None:
        return DETAILS
    if isinstance(event := found.get("type"), str):
        return _event(event, found)
    if "done" in found:
        return _ollama(found)
    if "content" in found:  # llama.cpp's own route, or a framework's message
        return (CONTENT if found["content"] else 0) | (DETAILS | LAST if found.get("stop") else 0)
    if "usage" in found or "timings" in found:
        return DETAILS
    if found.get("error"):
        return FAILED
    return 0 if chunk is None or (isinstance(chunk, dict | list) and not chunk) else CONTENT


def _openai_chat(choices: Any) -> int:
    flags = DETAILS
    for choice in map(fields, choices):
        flags |= _message(fields(choice.get("delta")))
        flags |= CONTENT if choice.get("text") else 0
        flags |= LAST if choice.get("finish_reason") else 0
    return flags


def _message(message: Mapping[str, Any]) -> int:
    if any(map(message.get, _OUTPUT_FIELDS)):
        return CONTENT
    return REASONING if any(map(message.get, _REASONING_FIELDS)) else 0


def _event(event: str, found: Mapping[str, Any]) -> int:
    if event == "content_block_delta":
        delta = fields(found.get("delta"))
        if delta.get("text") or delta.get("partial_json"):
            return CONTENT
        return REASONING if delta.get("thinking") else 0
    if event in _EVENTS:
        own_text = event == "text" and "snapshot" not in found  # an application's own event
        return CONTENT if own_text else _EVENTS[event]
    if event.startswith("response."):
        if event.endswith(".delta") and found.get("delta"):
            return REASONING if "reasoning" in event else CONTENT
        return 0
    return CONTENT if found.get("content", True) else 0


def _ollama(found: Mapping[str, Any]) -> int:
    message = fields(found.get("message"))
    if message.get("content") or found.get("response"):
        flags = CONTENT
    else:
        flags = _message(message) or (REASONING if found.get("thinking") else 0)
    return flags | DETAILS | LAST if found["done"] else flags


def carries_content(item: Any) -> bool:
    """Whether an action's output shows its user something. Looks inside server-sent events."""
    try:
        if isinstance(item, bytes | bytearray | memoryview):
            item = bytes(item).decode(errors="replace")
        if isinstance(item, str):
            return any(map(_line_has_content, item.splitlines()))
        return bool(classify(item) & CONTENT)
    except Exception:
        return True


def _line_has_content(line: str) -> bool:
    if line.startswith(_SSE_WITHOUT_DATA):
        return False
    data = line.removeprefix("data:").strip()
    if data.startswith("{") and data.endswith("}"):
        return bool(classify(json.loads(data)) & CONTENT)
    return data not in ("", "[DONE]")

"""The chunks of model APIs whose shape is their own."""

from typing import Any

from tailgate._frames.flags import (
    CONTENT,
    DETAILS,
    FAILED,
    LAST,
    REASONING,
    TOOL_CALL,
    Fields,
    either,
    fields,
)

BEDROCK_EVENTS = frozenset(
    {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop"}
)

_REASONING_FIELDS = ("reasoning", "reasoning_content", "thinking")


def openai_chat(choices: Any) -> int:
    flags = DETAILS
    for choice in map(fields, choices):
        flags |= message(fields(choice.get("delta")))
        flags |= CONTENT if choice.get("text") else 0
        if reason := choice.get("finish_reason"):
            flags |= LAST | FAILED if reason == "error" else LAST
    return flags


def message(found: Fields) -> int:
    flags = blocks(found.get("content"))
    if flags == CONTENT or found.get("refusal") or found.get("audio"):
        return CONTENT
    if found.get("tool_calls") or found.get("function_call"):
        return TOOL_CALL
    return REASONING if any(map(found.get, _REASONING_FIELDS)) else flags


def blocks(content: Any) -> int:
    """Content is text, or as Mistral and LangChain may have it, a list of typed blocks."""
    if not isinstance(content, list):
        return CONTENT if content else 0
    parts = [{"text": part} if isinstance(part, str) else fields(part) for part in content]
    if any(part.get("text") for part in parts):
        return CONTENT
    return REASONING if any(part.get(key) for part in parts for key in _REASONING_FIELDS) else 0


def ollama(found: Fields) -> int:
    sent = found.get("message")
    text = sent.get("content") if type(sent) is dict else getattr(sent, "content", None)
    if (text and type(text) is str) or found.get("response"):
        flags = CONTENT
    else:
        flags = message(fields(sent)) or (REASONING if found.get("thinking") else 0)
    return flags | DETAILS | LAST if found["done"] else flags


def gemini(found: Fields) -> int:
    """Any chunk may have usage. A prompt that is blocked gets one chunk, without candidates."""
    feedback = fields(either(found, "prompt_feedback", "promptFeedback"))
    flags = DETAILS | LAST if either(feedback, "block_reason", "blockReason") else DETAILS
    for candidate in map(fields, found.get("candidates") or ()):
        parts = list(map(fields, fields(candidate.get("content")).get("parts") or ()))
        if any(part.get("text") and not part.get("thought") for part in parts) or any(
            either(part, "inline_data", "inlineData") for part in parts
        ):
            flags |= CONTENT
        elif any(either(part, "function_call", "functionCall") for part in parts):
            flags |= TOOL_CALL
        elif any(part.get("text") for part in parts):
            flags |= REASONING
        flags |= LAST if either(candidate, "finish_reason", "finishReason") else 0
    return flags


def bedrock(found: Fields) -> int:
    delta = fields(fields(found.get("contentBlockDelta")).get("delta"))
    if delta.get("text") or delta.get("image"):
        return CONTENT
    if delta.get("toolUse"):
        return TOOL_CALL
    if delta.get("reasoningContent"):
        return REASONING
    return LAST if "messageStop" in found else 0


def anthropic_delta(found: Fields) -> int:
    delta = fields(found.get("delta"))
    if delta.get("text"):
        return CONTENT
    if delta.get("partial_json"):
        return TOOL_CALL
    return REASONING if delta.get("thinking") else 0


def openai_text_delta(found: Fields) -> int:
    return CONTENT if found.get("delta") else 0


def openai_response(event: str, found: Fields) -> int:
    if event in ("response.completed", "response.incomplete", "response.failed"):
        return DETAILS | LAST | (FAILED if event == "response.failed" else 0)
    if not (event.endswith(".delta") and found.get("delta")):
        return 0
    if "reasoning" in event:
        return REASONING
    return TOOL_CALL if "call" in event else CONTENT


def cohere_delta(found: Fields) -> int:
    content = fields(fields(fields(found.get("delta")).get("message")).get("content"))
    if content.get("text"):
        return CONTENT
    return REASONING if content.get("thinking") else 0


def cohere_end(found: Fields) -> int:
    reason = fields(found.get("delta")).get("finish_reason") or found.get("finish_reason")
    has_failed = str(reason).startswith(("ERROR", "TIMEOUT"))
    return DETAILS | LAST | (FAILED if has_failed else 0)

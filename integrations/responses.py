"""The stand-in's replies in the shape of OpenAI's Responses API."""

import time
import uuid


def as_chat(request):
    """As much of a chat completion's request as decides whether a tool is called."""
    items = request["input"] if isinstance(request["input"], list) else []
    answered = any(item.get("type") == "function_call_output" for item in items)
    tools = [{"function": tool} for tool in request.get("tools") or []]
    return {"tools": tools, "messages": [{"role": "tool"}] if answered else []}


def events(request, call, words, usage):
    """The opening event, and the later ones in a group for each token."""
    response = {
        "id": f"resp_{uuid.uuid4().hex[:12]}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request["model"],
        "status": "in_progress",
        "output": [],
    }
    empty, item, deltas = _tool_call(call) if call else _message(words)
    tokens = {
        "input_tokens": usage["prompt_tokens"],
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": usage["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage["total_tokens"],
    }
    finished = response | {"status": "completed", "output": [item], "usage": tokens}
    place = {"output_index": 0, "content_index": 0, "item_id": item["id"]}
    groups = [[delta | place] for delta in deltas]
    groups[0].insert(0, {"type": "response.output_item.added", "output_index": 0, "item": empty})
    groups[-1] += [
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": finished},
    ]
    return {"type": "response.created", "response": response}, groups


def _message(words):
    text = {"type": "output_text", "text": "".join(words), "annotations": []}
    empty = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    deltas = [{"type": "response.output_text.delta", "delta": word} for word in words]
    return empty, empty | {"status": "completed", "content": [text]}, deltas


def _tool_call(call):
    item = {"type": "function_call", "id": "fc_1", "call_id": call["id"]} | call["function"]
    parts = item["arguments"][:1], item["arguments"][1:]
    deltas = [{"type": "response.function_call_arguments.delta", "delta": part} for part in parts]
    return item | {"arguments": ""}, item | {"status": "completed"}, deltas

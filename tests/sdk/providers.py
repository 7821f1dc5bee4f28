"""A loopback stand-in for Bedrock, Gemini, Cohere and Mistral, and their real clients for it."""

import json
import struct
import threading
import time
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAUSE_S = 0.15  # before the reasoning, and again before the text


def bedrock_event(name, body):
    pairs = {":message-type": "event", ":event-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode()
        for k, v in pairs.items()
    )
    payload = json.dumps(body).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def sse(body):
    named = f"event: {body['type']}\n" if "type" in body else ""
    return f"{named}data: {json.dumps(body)}\n\n".encode()


def gemini(part, **more):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}


def cohere(**content):
    return sse({"type": "content-delta", "index": 0, "delta": {"message": {"content": content}}})


def mistral(finish=None, usage=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return sse({"id": "1", "model": "m", "choices": [choice]} | ({"usage": usage} if usage else {}))


# Each has 100 input tokens and 30 of output.
BEDROCK = {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 30, "totalTokens": 130}
GEMINI = {"promptTokenCount": 100, "candidatesTokenCount": 10, "thoughtsTokenCount": 20}
COHERE = {
    "billed_units": {"input_tokens": 5, "output_tokens": 28},
    "tokens": {"input_tokens": 100, "output_tokens": 30},
}
MISTRAL = {"prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130}

# By the end of the path: the opening, the reasoning, the text and the end.
STREAMS = {
    "converse-stream": (
        bedrock_event("messageStart", {"role": "assistant"}),
        bedrock_event("contentBlockDelta", {"delta": {"reasoningContent": {"text": "hm"}}}),
        bedrock_event("contentBlockDelta", {"delta": {"text": "Hi"}}),
        bedrock_event("messageStop", {"stopReason": "end_turn"})
        + bedrock_event("metadata", {"usage": BEDROCK}),
    ),
    "alt=sse": (
        sse({"usageMetadata": {"promptTokenCount": 100}}),
        sse(gemini({"text": "hm", "thought": True})),
        sse(gemini({"text": "Hi"})),
        sse(gemini({"text": ""}, finishReason="STOP") | {"usageMetadata": GEMINI}),
    ),
    "v2/chat": (
        sse({"type": "message-start", "delta": {"message": {"role": "assistant"}}}),
        cohere(thinking="hm"),
        cohere(text="Hi"),
        sse({"type": "message-end", "delta": {"finish_reason": "COMPLETE", "usage": COHERE}}),
    ),
    "completions": (
        mistral(role="assistant", content=""),
        mistral(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]),
        mistral(content="Hi"),
        mistral("stop", MISTRAL, content=""),
    ),
}
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
ANSWERS = {
    "converse": {"output": {"message": {"role": "assistant", "content": []}}, "usage": BEDROCK},
    "generateContent": gemini({"text": "Hi"}, finishReason="STOP") | {"usageMetadata": GEMINI},
    "v2/chat": {"id": "1", "finish_reason": "COMPLETE", "message": {}, "usage": COHERE},
    "completions": {"id": "1", "object": "chat.completion", "model": "m", "created": 0}
    | {"choices": [_CHOICE], "usage": MISTRAL},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        asked = self.rfile.read(int(self.headers["content-length"]))
        streams = json.loads(asked).get("stream") or "stream" in self.path
        known = STREAMS if streams else ANSWERS
        answer = next(answer for end, answer in known.items() if self.path.endswith(end))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if streams else "application/json")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        parts = answer[: 3 if b"cut" in asked else 4] if streams else [json.dumps(answer).encode()]
        for number, part in enumerate([*parts, b""]):
            time.sleep(PAUSE_S if streams and number in (1, 2) else 0)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *args: None  # clients hang up on purpose
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()

"""A stand-in for a model, with OpenAI's API. Its timings and token counts are known.

A chat completion opens with an empty chunk at once, has its first token after 1,000 ms and its
last after 2,000 ms. Not streamed, it also takes 2,000 ms. An embedding takes 1,000 ms.
If tools are offered and none has answered yet, the completion calls the first one.
The Responses API has the same timings.

Under a base URL that ends in /late-opening, the opening chunk waits for the first token. That is
for instrumentations that can only time the first chunk.
"""

import base64
import json
import struct
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from integrations import responses

FIRST_TOKEN_S = 1.0
LAST_TOKEN_S = 2.0
EMBEDDING_S = 1.0
WORDS = [f"word{number} " for number in range(20)]
USAGE = {"prompt_tokens": 100, "completion_tokens": len(WORDS), "total_tokens": 100 + len(WORDS)}
EMBEDDING_USAGE = {"prompt_tokens": 8, "total_tokens": 8}
VECTOR = [0.5, 0.5, 0.5, 0.5]


def tool_call(request):
    """The call of the first tool, with a word for each argument; None once a tool has answered."""
    if not request.get("tools") or any(m["role"] == "tool" for m in request["messages"]):
        return None
    tool = request["tools"][0]["function"]
    arguments = dict.fromkeys(tool.get("parameters", {}).get("properties", {}), "why")
    function = {"name": tool["name"], "arguments": json.dumps(arguments)}
    return {"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": function}


def deltas(call):
    if call is None:
        return [{"content": word} for word in WORDS]
    opening = call | {"index": 0, "function": call["function"] | {"arguments": ""}}
    arguments = {"index": 0, "function": {"arguments": call["function"]["arguments"]}}
    return [{"tool_calls": [opening]}, {"tool_calls": [arguments]}]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.began = time.monotonic()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/embeddings"):
            self.embed(request)
        elif self.path.endswith("/responses"):
            self.respond(request)
        elif not self.path.endswith("/chat/completions"):
            self.send_error(404)
        elif request.get("stream"):
            self.stream(request)
        else:
            self.complete(request)

    def embed(self, request):
        texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
        vector = VECTOR
        if request.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack("<4f", *VECTOR)).decode()
        data = [{"object": "embedding", "index": n, "embedding": vector} for n in range(len(texts))]
        self.wait_until(EMBEDDING_S)
        self.send_json(
            {"object": "list", "model": request["model"], "data": data, "usage": EMBEDDING_USAGE}
        )

    def complete(self, request):
        message, reason = {"role": "assistant", "content": "".join(WORDS)}, "stop"
        if call := tool_call(request):
            message, reason = message | {"content": None, "tool_calls": [call]}, "tool_calls"
        choice = {"index": 0, "message": message, "finish_reason": reason}
        self.wait_until(LAST_TOKEN_S)
        self.send_json(envelope(request, "chat.completion") | {"choices": [choice], "usage": USAGE})

    def stream(self, request):
        chunk = envelope(request, "chat.completion.chunk")

        def send_delta(delta, reason=None):
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            self.send_event(json.dumps(chunk | {"choices": [choice]}))

        self.open_stream()
        send_delta({"role": "assistant", "content": ""})
        call = tool_call(request)
        for delta in self.paced(deltas(call)):
            send_delta(delta)
        send_delta({}, "tool_calls" if call else "stop")
        if (request.get("stream_options") or {}).get("include_usage"):
            self.send_event(json.dumps(chunk | {"choices": [], "usage": USAGE}))
        self.send_event("[DONE]", then=b"0\r\n\r\n")

    def respond(self, request):
        call = tool_call(responses.as_chat(request))
        opening, groups = responses.events(request, call, WORDS, USAGE)
        if not request.get("stream"):
            self.wait_until(LAST_TOKEN_S)
            self.send_json(groups[-1][-1]["response"])
            return
        self.open_stream()
        self.send_event(json.dumps(opening))
        for group in self.paced(groups):
            for event in group:
                self.send_event(json.dumps(event))
        self.wfile.write(b"0\r\n\r\n")

    def open_stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if "/late-opening/" in self.path:
            self.wait_until(FIRST_TOKEN_S)

    def paced(self, parts):
        gap_s = (LAST_TOKEN_S - FIRST_TOKEN_S) / (len(parts) - 1)
        for number, part in enumerate(parts):
            self.wait_until(FIRST_TOKEN_S + number * gap_s)
            yield part

    def wait_until(self, seconds):
        # Counted from the request's arrival, so that a late wake-up does not add up.
        time.sleep(max(0, self.began + seconds - time.monotonic()))

    def send_event(self, data, then=b""):
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n%b" % (len(event), event, then))

    def send_json(self, reply):
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def envelope(request, kind):
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex[:12]}",
        "object": kind,
        "created": int(time.time()),
        "model": request["model"],
    }


@contextmanager
def serving_model():
    """Yields the base URL, which ends in /v1."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()

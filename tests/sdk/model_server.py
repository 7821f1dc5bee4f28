"""A simulated model server on loopback that speaks the OpenAI, Anthropic and Ollama protocols.

Every answer is the thought "hm" and the text "abc": 100 tokens in, 60 of them cached, and 10 out.
"""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEXT = "abc"
CHAT_USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 10,
    "total_tokens": 110,
    "prompt_tokens_details": {"cached_tokens": 60},
}
# Each reports a prefill of 20 ms and a decode of 30 ms, and where it can a queue of 10 ms.
ENGINES = {
    "llama.cpp": {"timings": {"prompt_ms": 20, "predicted_ms": 30}},
    "vllm": {
        "metrics": {"queue_time_ms": 10, "time_to_first_token_ms": 20, "generation_time_ms": 30}
    },
}
GROQ_USAGE = {**CHAT_USAGE, "queue_time": 0.01, "prompt_time": 0.02, "completion_time": 0.03}


def chat(body, groq):
    """Like the others: the whole answer, and a stream's opening, thought, texts and ending."""
    head = {"id": "c", "created": 1, "model": "served"}
    timings = ENGINES.get(body["model"], {})

    def chunk(finish=None, **delta):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    ending = [chunk("stop") | ({"x_groq": {"usage": GROQ_USAGE}} if groq else {})]
    if body.get("stream_options", {}).get("include_usage"):
        ending.append(chunk() | {"choices": [], "usage": CHAT_USAGE})
    ending[-1] |= timings
    message = {"role": "assistant", "content": TEXT}
    whole = head | timings | {"object": "chat.completion"}
    whole["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
    whole["usage"] = GROQ_USAGE if groq else CHAT_USAGE
    texts = [chunk(content=letter) for letter in TEXT]
    return whole, [chunk(role="assistant")], [chunk(reasoning="hm")], texts, [*ending, "[DONE]"]


def responses():
    part = {"type": "output_text", "text": "", "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "content": []}
    begun = {"id": "r", "object": "response", "model": "served", "output": []}
    usage = {"input_tokens": 100, "output_tokens": 10}
    usage["input_tokens_details"] = {"cached_tokens": 60}
    whole = begun | {"output": [item | {"content": [part | {"text": TEXT}]}], "usage": usage}
    at = {"output_index": 0, "content_index": 0, "item_id": "m", "sequence_number": 0}
    opening = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "item": item, **at},
        {"type": "response.content_part.added", "part": part, **at},
    ]
    thought = [{"type": "response.reasoning_summary_text.delta", "delta": "hm", **at}]
    texts = [{"type": "response.output_text.delta", "delta": t, "logprobs": [], **at} for t in TEXT]
    return whole, opening, thought, texts, [{"type": "response.completed", "response": whole, **at}]


def messages():
    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
    begun = {"id": "m", "type": "message", "role": "assistant", "model": "served"}
    begun |= {"content": [], "usage": usage}
    whole = begun | {"content": [{"type": "text", "text": TEXT}], "stop_reason": "end_turn"}
    whole["usage"] = usage | {"output_tokens": 10}

    def block(event, index, **more):
        return {"type": f"content_block_{event}", "index": index, **more}

    thought = [
        block("start", 0, content_block={"type": "thinking", "thinking": "", "signature": ""}),
        block("delta", 0, delta={"type": "thinking_delta", "thinking": "hm"}),
        block("stop", 0),
        block("start", 1, content_block={"type": "text", "text": ""}),
    ]
    texts = [block("delta", 1, delta={"type": "text_delta", "text": letter}) for letter in TEXT]
    stop = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}}
    ending = [block("stop", 1), {"type": "message_delta", **stop}, {"type": "message_stop"}]
    return whole, [{"type": "message_start", "message": begun}], thought, texts, ending


def ollama(is_chat):
    def line(text="", **more):
        said = {"message": {"role": "assistant", "content": text, **more}}
        return {"model": "served", "done": False} | (
            said if is_chat else {"response": text, **more}
        )

    done = {"done": True, "prompt_eval_count": 100, "eval_count": 10, "load_duration": 5_000_000}
    done |= {"prompt_eval_duration": 20_000_000, "eval_duration": 30_000_000}
    return line(TEXT) | done, [], [line(thinking="hm")], list(map(line, TEXT)), [line() | done]


def embeddings():
    data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
    whole = {"model": "served", "data": data, "usage": {"prompt_tokens": 7, "total_tokens": 7}}
    return (whole | {"embeddings": [[0.5]], "prompt_eval_count": 7},)


def script(path, body):
    match path.partition("?")[0].rpartition("/")[2]:
        case "completions":
            return chat(body, groq=path.startswith("/openai/v1"))
        case "responses":
            return responses()
        case "messages":
            return messages()
        case "chat" | "generate":
            return ollama(path.endswith("chat"))
        case "embed" | "embeddings":
            return embeddings()
    return ({"input_tokens": 1},)


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # of (headers, body)
        self.refusals = []  # statuses for the next requests
        self.retry_after_ms = 30
        self.pause_s = 0  # before the thought and before each text
        self.after_first_text = None  # "stall", "error" or "hang up"
        self.stopping = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.headers, body))
        whole, *stream = script(self.path, body)
        with suppress(ConnectionError):
            if self.server.refusals:
                self.answer(self.server.refusals.pop(0), {"error": {"message": "no"}})
            elif body.get("stream"):
                self.stream(*stream)
            else:
                time.sleep(4 * self.server.pause_s)
                self.answer(200, whole)

    def begin(self, status, content_type):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.send_header("retry-after-ms", str(self.server.retry_after_ms))
        self.send_header("connection", "close")
        self.end_headers()

    def write(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def answer(self, status, body):
        self.begin(status, "application/json")
        self.write(json.dumps(body))
        self.write("")

    def send(self, events):
        for event in events:
            if self.path.startswith("/api/"):
                self.write(json.dumps(event) + "\n")
            elif event == "[DONE]":
                self.write("data: [DONE]\n\n")
            else:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.write(f"{name}data: {json.dumps(event)}\n\n")

    def stream(self, opening, thought, texts, ending):
        self.begin(200, "text/event-stream")
        self.send(opening)
        for events in (thought, *([text] for text in texts)):
            time.sleep(self.server.pause_s)
            self.send(events)
            if events == texts[:1] and self.server.after_first_text:
                return self.misbehave()
        self.send(ending)
        return self.write("")

    def misbehave(self):
        if self.server.after_first_text == "stall":
            self.server.stopping.wait(30)
        elif self.server.after_first_text == "error":
            kind = {"type": "error"} if "messages" in self.path else {}
            self.send([kind | {"error": {"type": "overloaded_error", "message": "no"}}])
            self.write("")

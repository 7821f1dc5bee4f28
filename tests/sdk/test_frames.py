"""First tokens, errors and cuts in the stream formats that applications serve."""

import gzip
import json
import random

import pytest

import tailgate
from tailgate import attributes as names


def sse(data, event=None):
    text = data if isinstance(data, str) else json.dumps(data)
    return (f"event: {event}\r\n" if event else "") + f"data: {text}\r\n\r\n"


def typed(kind, **more):
    return sse({"type": kind, **more})


def delta(finish=None, **fields):
    return sse({"choices": [{"delta": fields, "finish_reason": finish}]})


# What opens the stream, a frame of text, and the last frame if the format has one.
FORMATS = {
    "Vercel": (
        typed("start") + typed("reasoning-delta", delta="hm") + typed("text-start", id="1"),
        typed("text-delta", delta="Hi"),
        typed("finish"),
    ),
    "AG-UI": (
        typed("RUN_STARTED") + typed("TOOL_CALL_ARGS", delta="{") + typed("TEXT_MESSAGE_START"),
        typed("TEXT_MESSAGE_CONTENT", delta="Hi"),
        typed("RUN_FINISHED"),
    ),
    "OpenAI": (
        delta(role="assistant", content="") + delta(tool_calls=[{"index": 0}]),
        delta(content="Hi"),
        sse("[DONE]"),
    ),
    "Anthropic": (
        sse({"type": "message_start"}, "message_start") + sse({"type": "ping"}, "ping"),
        sse({"type": "content_block_delta", "delta": {"text": "Hi"}}, "content_block_delta"),
        sse({"type": "message_stop"}, "message_stop"),
    ),
    "Gemini": (
        sse({"candidates": [{"content": {"parts": [{"text": "hm", "thought": True}]}}]}),
        sse({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}),
        sse({"candidates": [{"finishReason": "STOP"}]}),
    ),
    "Ollama": (
        '{"model":"m","response":"","done":false}\n',
        '{"model":"m","response":"Hi","done":false}\n',
        '{"model":"m","response":"","done":true}\n',
    ),
    "LangServe": (sse({"run_id": "1"}, "metadata") + sse('""', "data"), sse('"Hi"', "data"), None),
    "LangGraph": (
        sse({"messages": [{"content": "the question"}]}, "values"),
        sse([{"type": "AIMessageChunk", "content": "Hi"}, {"node": "a"}], "messages"),
        None,
    ),
    "older Vercel": ('f:{"messageId":"1"}\n', '0:"Hi"\n', None),
    "pings": (sse("2026-01-01", "ping") + sse("ping") + ": hello\n\nretry: 5\n\n", sse("Hi"), None),
    "own events": (typed("status", content="Searching"), typed("token", content="Hi"), None),
    "own objects": (sse({"sources": ["a"]}) + sse({"token": ""}), sse({"token": "Hi"}), None),
}
ERRORS = [
    sse({"error": {"message": "overloaded"}}),
    sse("overloaded", "error"),
    typed("error", errorText="overloaded"),
    typed("RUN_ERROR", message="overloaded"),
    delta(finish="error"),
]


@pytest.fixture(params=["middleware", "middleware in pieces", "generator"])
def serve(request, spans, clock):
    """Streams each part 100 ms after the one before, and returns the request."""

    def body(parts):
        draw = random.Random(1)
        for part in parts:
            clock.advance(100)
            data = part.encode() if isinstance(part, str) else part
            while data and request.param.endswith("pieces"):
                size = draw.randrange(1, 9)
                yield data[:size]
                data = data[size:]
            yield data

    def app(environ, start_response):
        start_response("200 OK", [("Content-Type", "text/event-stream")])
        return body(environ["parts"])

    def run(*parts):
        if request.param == "generator":
            list(tailgate.action("chat")(body)(parts))
        else:
            list(tailgate.WSGIMiddleware(app)({"parts": parts}, lambda *_: None))
        return spans[-1]

    return run


@pytest.mark.parametrize("name", FORMATS)
def test_only_text_is_a_first_token_and_only_a_missing_last_frame_is_a_cut(serve, name):
    opening, text, last = FORMATS[name]
    whole, cut = serve(opening, text, text, last or ""), serve(opening, text, text)
    assert (whole.attributes[names.FIRST_OUTPUT_MS], whole.status) == (200, "ok")
    assert names.FIRST_OUTPUT_IS_BYTE not in whole.attributes
    assert cut.attributes.get(names.ERROR_TYPE) == ("stream_cut" if last else None)


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize(("before", "after"), [(0, 0), (3, 0), (1500, 1500)])
def test_an_error_anywhere_in_a_stream_fails_its_request(serve, error, before, after):
    text = delta(content="Hi")
    request = serve(text * before, error, text * after, sse("[DONE]"))
    assert (request.status, request.attributes[names.ERROR_TYPE]) == ("error", "stream_error")


@pytest.mark.parametrize(
    "parts",
    [
        (delta(content="error"), sse({"choices": [{"delta": {}}], "error": None}), sse("[DONE]")),
        (typed("text-delta", delta="a"), typed("tool-output-error"), typed("finish")),
        ("Servers send:\n", '{"error": "overloaded"}\n', "event: error\n\n"),
        (delta(content="Hi") * 3000, delta(finish="stop")),
    ],
)
def test_a_stream_that_only_speaks_of_errors_is_ok(serve, parts):
    assert serve(*parts).status == "ok"


@pytest.mark.parametrize(
    "opening",
    [
        sse({"k": 1}),
        sse("hello", "greeting"),
        '{\n  "answer": "',
        "<!DOCTYPE html>",
        gzip.compress(b"Hi", mtime=0),
    ],
)
def test_an_unknown_format_has_only_a_first_byte(serve, opening):
    found = serve(opening, opening).attributes
    assert (found[names.FIRST_OUTPUT_MS], found[names.FIRST_OUTPUT_IS_BYTE]) == (100, True)


def test_a_known_format_without_text_has_no_first_token(serve):
    opening, _, last = FORMATS["Vercel"]
    assert names.FIRST_OUTPUT_MS not in serve(opening, last).attributes


@pytest.mark.parametrize("as_lines", [False, True])
def test_a_model_call_reads_a_raw_body(spans, clock, as_lines):
    def body():
        for part in FORMATS["Anthropic"][:2]:
            clock.advance(100)
            yield from part.splitlines() if as_lines else [part.encode()]

    with tailgate.llm("m") as call:
        list(call.stream(body()))
    assert spans[0].attributes[names.CALL_FIRST_TOKEN_MS] == 200
    assert spans[0].attributes[names.ERROR_TYPE] == "stream_cut"


def test_a_model_call_of_unknown_chunks_says_so(spans, clock):
    with tailgate.llm("m") as call:
        list(call.stream(clock.advance(100) or {"ids": [n]} for n in range(3)))
    found = spans[0].attributes
    assert (found[names.CALL_FIRST_TOKEN_MS], found[names.CALL_FIRST_TOKEN_IS_BYTE]) == (100, True)
    assert (found[names.CALL_TIME_PER_TOKEN_MS], spans[0].status) == (100, "ok")

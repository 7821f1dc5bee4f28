import asyncio

import pytest
from anthropic.types import RawMessageStreamEvent
from ollama import ChatResponse
from openai._models import construct_type
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

import tailgate
from tailgate import attributes as names


def chat(finish=None, **delta):
    return {"model": "served", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def anthropic_delta(**delta):
    return {"type": "content_block_delta", "index": 0, "delta": delta}


def ollama(done=False, **message):
    return {"model": "served", "message": {"role": "assistant", **message}, "done": done}


CHAT_USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 10,
    "prompt_tokens_details": {"cached_tokens": 60},
}
MESSAGE = {"id": "m", "type": "message", "role": "assistant", "content": [], "model": "served"}

# Each stream: an opener, reasoning, two pieces of text, and the usage.
STREAMS = {
    "chat": (
        lambda chunk: construct_type(type_=ChatCompletionChunk, value=chunk),
        chat(role="assistant", content=""),
        chat(reasoning_content="hm"),
        chat(content="a"),
        chat("stop", content="b"),
        {"choices": [], "usage": CHAT_USAGE},
    ),
    "responses": (
        lambda chunk: construct_type(type_=ResponseStreamEvent, value=chunk),
        {"type": "response.created", "response": {"model": "served"}},
        {"type": "response.reasoning_summary_text.delta", "delta": "hm"},
        {"type": "response.output_text.delta", "delta": "a"},
        {"type": "response.function_call_arguments.delta", "delta": "b"},
        {
            "type": "response.completed",
            "response": {"usage": {"input_tokens": 100, "output_tokens": 10}},
        },
    ),
    "anthropic": (
        TypeAdapter(RawMessageStreamEvent).validate_python,
        {
            "type": "message_start",
            "message": {
                **MESSAGE,
                "usage": {
                    "input_tokens": 30,
                    "cache_read_input_tokens": 60,
                    "cache_creation_input_tokens": 10,
                    "output_tokens": 1,
                },
            },
        },
        anthropic_delta(type="thinking_delta", thinking="hm"),
        anthropic_delta(type="text_delta", text="a"),
        anthropic_delta(type="input_json_delta", partial_json="b"),
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 10}},
    ),
    "ollama": (
        ChatResponse.model_validate,
        ollama(content=""),
        ollama(thinking="hm"),
        ollama(content="a"),
        ollama(content="b"),
        {**ollama(done=True, content=""), "prompt_eval_count": 100, "eval_count": 10},
    ),
}


@pytest.fixture
def play(spans, clock):
    """Streams (milliseconds, chunk) pairs through a call, and returns its attributes."""

    def run(*timeline):
        def source():
            now = 0
            for moment, chunk in timeline:
                clock.advance(moment - now)
                now = moment
                yield chunk

        with tailgate.llm("asked") as call:
            assert list(call.stream(source())) == [chunk for _, chunk in timeline]
        return spans[-1].attributes

    return run


@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize("api", STREAMS)
def test_the_first_token_is_the_first_with_content(play, spans, caplog, api, as_objects):
    parse, *chunks = STREAMS[api]
    chunks = map(parse, chunks) if as_objects else chunks
    found = play(*zip((20, 100, 300, 1000, 1200), chunks, strict=True))
    expected = {
        names.TIME_TO_FIRST_CHUNK: 0.02,
        names.CALL_FIRST_REASONING_MS: 100,
        names.CALL_FIRST_TOKEN_MS: 300,
        names.CALL_LAST_TOKEN_MS: 1000,
        names.CALL_LONGEST_GAP_MS: 700,
        names.CALL_TIME_PER_TOKEN_MS: 100,  # ten tokens, reasoning included, in 900 ms
        names.INPUT_TOKENS: 100,
        names.OUTPUT_TOKENS: 10,
        names.REQUEST_MODEL: "asked",
        names.RESPONSE_MODEL: "served",
    }
    assert {key: found.get(key) for key in expected} == expected
    assert found.get(names.CACHED_TOKENS) == (60 if api in ("chat", "anthropic") else None)
    assert [(span.duration_ms, span.status) for span in spans] == [(1200, "ok")]
    assert names.STEP not in found
    assert not [key for key in found if key.startswith("tailgate.engine")]
    assert not caplog.records


@pytest.mark.parametrize("chunks", [("", "a", " ", "b"), (b"", b"a", b" ", b"b")])
def test_plain_chunks_are_timed_and_no_count_is_invented(play, chunks):
    found = play(*zip((20, 300, 320, 400), chunks, strict=True))
    assert (found[names.CALL_FIRST_TOKEN_MS], found[names.CALL_TIME_PER_TOKEN_MS]) == (300, 50)
    assert names.OUTPUT_TOKENS not in found


def test_hidden_reasoning_does_not_flatter_the_time_per_token(play):
    usage = {"completion_tokens": 503, "completion_tokens_details": {"reasoning_tokens": 500}}
    last = {"choices": [], "usage": usage}
    found = play((5000, chat(content="a")), (5040, chat(content="b c")), (5041, last))
    assert (found[names.CALL_TIME_PER_TOKEN_MS], found[names.REASONING_TOKENS]) == (20, 500)


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize(
    ("extra", "queue_ms"),
    [
        ({"timings": {"prompt_ms": 40, "predicted_ms": 160}}, None),
        ({"prompt_eval_duration": 40_000_000, "eval_duration": 160_000_000}, None),
        (
            {
                "metrics": {
                    "queue_time_ms": 7,
                    "time_to_first_token_ms": 40,
                    "generation_time_ms": 160,
                }
            },
            7,
        ),
        (
            {
                "x_groq": {
                    "usage": {"queue_time": 0.007, "prompt_time": 0.04, "completion_time": 0.16}
                }
            },
            7,
        ),
    ],
    ids=["llama.cpp", "Ollama", "vLLM", "Groq"],
)
def test_server_timings_become_milliseconds(play, extra, queue_ms, as_object):
    is_ollama = "eval_duration" in extra
    last = {**(ollama(done=True) if is_ollama else chat("stop")), **extra}
    found = play((500, STREAMS["ollama" if is_ollama else "chat"][0](last) if as_object else last))
    phases = names.ENGINE_QUEUE_MS, names.ENGINE_PREFILL_MS, names.ENGINE_DECODE_MS
    assert [found.get(phase) for phase in phases] == [queue_ms, 40, 160]


def test_a_call_that_does_not_stream_has_no_first_token(spans):
    timings = {"prompt_n": 40, "cache_n": 60, "predicted_n": 10, "prompt_ms": 5.5}
    response = ChatCompletion.construct(choices=[], timings=timings)
    with tailgate.llm("model", provider="llama.cpp") as call:
        assert call.response(response) is response
    found = spans.one("chat model").attributes
    assert (found[names.INPUT_TOKENS], found[names.ENGINE_PREFILL_MS]) == (100, 5.5)
    assert not {names.CALL_FIRST_TOKEN_MS, names.TIME_TO_FIRST_CHUNK} & set(found)


def test_counts_timings_and_retries_can_be_given_by_hand(spans, clock, caplog):
    with tailgate.llm() as call:
        clock.advance(500)
        call.sent()
        clock.advance(100)
        list(call.stream("ab"))
        call.usage(input_tokens=7, output_tokens=-1)
        call.timings(queue_ms=3)
    found = spans[0].attributes
    assert (found[names.CALL_SENT_MS], found[names.CALL_FIRST_TOKEN_MS]) == (500, 600)
    assert found[names.TIME_TO_FIRST_CHUNK] == pytest.approx(0.1)
    assert (found[names.INPUT_TOKENS], found[names.ENGINE_QUEUE_MS]) == (7, 3)
    assert names.OUTPUT_TOKENS not in found
    assert "0 or more" in caplog.text


def test_malformed_chunks_pass_through(play):
    odd = [{"choices": 3}, {"choices": [None]}, {"usage": {"prompt_tokens": "x"}}, None, {}]
    found = play(*((1, chunk) for chunk in odd), (9, "a"))
    assert found[names.CALL_FIRST_TOKEN_MS] == 9
    assert names.INPUT_TOKENS not in found


def test_an_error_event_fails_the_call(play, spans):
    play((1, {"type": "response.failed", "response": {}}))
    assert spans[0].status == "error"


async def test_a_stream_left_early_is_cancelled_and_closed(spans):
    closed = asyncio.Event()

    async def source():
        try:
            while True:
                yield "a"
        finally:
            closed.set()

    chunks = source()
    async with tailgate.llm() as call:
        async for _ in call.stream(chunks):
            break
    assert spans[0].status == "cancelled"
    assert names.CALL_FIRST_TOKEN_MS in spans[0].attributes
    await asyncio.wait_for(closed.wait(), 20)


def test_leaving_at_the_finish_reason_is_not_a_cancellation(spans):
    with tailgate.llm() as call:
        next(call.stream([chat("stop", content="a"), {"choices": []}]))
    assert spans[0].status == "ok"


def test_a_stream_returned_from_the_block_keeps_the_call_open(spans, clock):
    def ask():
        with tailgate.llm() as call:
            return call.stream("ab")

    for _ in ask():
        clock.advance(10)
    ask()
    assert [(span.status, span.duration_ms) for span in spans] == [("ok", 20), ("cancelled", 0)]

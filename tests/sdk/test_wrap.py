"""A wrapped client behaves as before, and each of its calls is one span."""

import subprocess
import sys

import pytest

import tailgate
from tailgate import attributes as names
from tailgate._clients.target import is_private
from tests.sdk.clients import (
    APIS,
    MESSAGES,
    PROMPT,
    USAGE,
    ask,
    calls,
    connect,
    drained,
    settled,
    the_call,
    wrapped,
)
from tests.sdk.model_server import ModelServer

WITH_HELPERS = ["chat", "responses", "messages", "beta"]


@pytest.fixture
def model():
    with ModelServer() as running:
        yield running


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_a_call_is_timed_and_unchanged(api, stream, asynchronous, model, spans):
    client = connect(api, model.url, asynchronous)

    async def exchange():
        result = await settled(ask(api, client, stream=stream))
        return type(result), await drained(result) if stream else result, model.requests[-1][1]

    before = await exchange()
    assert tailgate.wrap(tailgate.wrap(client)) is client
    with tailgate.action("ask"):
        assert await exchange() == before
    assert the_call(spans, stream).parent_span_id == spans.one("ask").span_id


@pytest.mark.parametrize("api", WITH_HELPERS)
def test_stream_helpers(api, model, spans):
    with ask(api, wrapped(api, model), "stream", **(USAGE if api == "chat" else {})) as stream:
        assert list(getattr(stream, "text_stream", stream))
    the_call(spans, streamed=True)


@pytest.mark.parametrize("api", WITH_HELPERS)
async def test_async_stream_helpers(api, model, spans):
    client = wrapped(api, model, asynchronous=True)
    async with ask(api, client, "stream", **(USAGE if api == "chat" else {})) as stream:
        assert await drained(getattr(stream, "text_stream", stream))
    the_call(spans, streamed=True)


@pytest.mark.parametrize("api", WITH_HELPERS)
def test_parse_helpers(api, model, spans):
    assert ask(api, wrapped(api, model), "parse").model == "served"
    the_call(spans, streamed=False)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "messages", "groq"])
async def test_raw_responses(api, stream, asynchronous, model, spans):
    client = wrapped(api, model, asynchronous)
    raw = await settled(ask(api, client, "with_raw_response.create", stream=stream))
    parsed = await settled(raw.parse())
    assert raw.status_code == 200
    assert await drained(parsed) if stream else parsed.model == "served"
    the_call(spans, stream)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_streaming_response_read_in_small_pieces(api, stream, model, spans):
    with ask(api, wrapped(api, model), "with_streaming_response.create", stream=stream) as raw:
        assert b"served" in b"".join(raw.iter_bytes(7))
    the_call(spans, stream)


async def test_a_streaming_response_read_by_line(model, spans):
    client = wrapped("chat", model, asynchronous=True)
    async with ask("chat", client, "with_streaming_response.create", stream=True) as raw:
        assert "data: [DONE]" in await drained(raw.iter_lines())
    the_call(spans, streamed=True)


def test_undecoded_bytes_give_a_duration_alone(model, spans):
    with ask("chat", wrapped("chat", model), "with_streaming_response.create", stream=True) as raw:
        assert list(raw.http_response.iter_raw())
    assert spans.one("chat m").status == "ok"
    assert names.CALL_FIRST_TOKEN_MS not in spans.one("chat m").attributes


@pytest.mark.parametrize("api", ["chat", "azure", "messages", "groq"])
def test_copies_are_wrapped_and_other_clients_are_not(api, model, spans):
    ask(api, wrapped(api, model, propagate=False).with_options(timeout=20).copy())
    assert api == "messages" or "traceparent" not in model.requests[0][0]
    ask(api, connect(api, model.url))
    the_call(spans, streamed=False)


def test_embeddings_are_timed_and_other_routes_are_not(model, spans):
    wrapped("chat", model).embeddings.create(model="e", input=PROMPT)
    wrapped("ollama", model).embed("e", PROMPT)
    wrapped("messages", model).messages.count_tokens(model="m", messages=MESSAGES)
    found = [(span.name, span.attributes[names.INPUT_TOKENS]) for span in calls(spans)]
    assert found == [("embeddings e", 7)] * 2


def test_usage_is_not_asked_for(model, spans):
    client = wrapped("chat", model)
    chunks = list(client.chat.completions.create(model="m", messages=MESSAGES, stream=True))
    assert all(chunk.choices for chunk in chunks)
    assert "stream_options" not in model.requests[0][1]
    assert names.OUTPUT_TOKENS not in spans.one("chat m").attributes


@pytest.mark.parametrize("through_call", [False, True])
@pytest.mark.parametrize("read_outside", [False, True])
@pytest.mark.parametrize("api", ["chat", "ollama"])
def test_a_stream_inside_llm_counts_once(api, read_outside, through_call, model, spans):
    def begin():
        with tailgate.llm() as call:
            stream = ask(api, wrapped(api, model), stream=True)
            stream = call.stream(stream) if through_call else stream
            return stream if read_outside else list(stream)

    assert list(begin())
    the_call(spans, streamed=True)


def test_a_block_that_tries_again_counts_once(model, spans):
    client, model.refusals = wrapped("chat", model), [400]
    with tailgate.llm("m") as call:
        with pytest.raises(Exception, match="400"):
            ask("chat", client)
        call.response(ask("chat", client))
    the_call(spans, streamed=False)


@pytest.mark.parametrize("api", ["chat", "groq", "ollama"])
def test_a_private_host_is_told_the_trace(api, model, spans):
    list(ask(api, wrapped(api, model), stream=True))
    (span,) = calls(spans)
    assert model.requests[0][0]["traceparent"] == f"00-{span.trace_id}-{span.span_id}-01"


def test_the_applications_traceparent_stands(model, spans):
    ask("chat", wrapped("chat", model), extra_headers={"traceparent": "mine"})
    assert model.requests[0][0].get_all("traceparent") == ["mine"]


def test_anthropic_sends_its_own_traceparent_unless_told_not_to(model, spans):
    client = wrapped("messages", model, propagate=False)
    ask("messages", client)
    ask("messages", client.with_options(open_telemetry={"propagation": False}))
    assert ["traceparent" in headers for headers, _ in model.requests] == [True, False]


def test_which_names_are_private():
    assert all(map(is_private, ["::1", "10.1.2.3", "vllm", "llm.ml.svc.cluster.local"]))
    assert not any(map(is_private, ["api.openai.com", "8.8.8.8", "local.example.com"]))


def test_switched_off_nothing_is_added(model):
    assert list(ask("chat", wrapped("chat", model), stream=True))
    assert "traceparent" not in model.requests[0][0]


def test_an_unknown_client_is_returned_with_a_message(model, caplog):
    for thing in (None, object(), connect("chat", model.url).chat):
        assert tailgate.wrap(thing) is thing
    assert "cannot wrap a builtins.object" in caplog.text
    assert caplog.text.count("`tailgate.llm`") == 3


def test_a_stream_with_other_internals_is_timed_by_its_bytes(model, spans, monkeypatch):
    from openai import Stream

    monkeypatch.delattr(Stream, "_iterator")
    monkeypatch.setattr(Stream, "__iter__", Stream.__stream__)
    assert list(ask("chat", wrapped("chat", model), stream=True))
    the_call(spans, streamed=True)


def test_a_request_with_other_internals_still_works(model, spans, caplog):
    client = connect("chat", model.url)
    request = client.request
    client.request = lambda packed: request(*packed)
    client.post = lambda path, *, cast_to, body, **_: client.request((cast_to, options(path, body)))

    def options(path, body):
        from openai._models import FinalRequestOptions

        return FinalRequestOptions.construct(method="post", url=path, json_data={"model": "m"})

    assert ask("chat", tailgate.wrap(client)).model == "served"
    assert not spans
    assert "cannot time a call" in caplog.text


def test_no_client_library_is_imported():
    code = (
        "import sys, tailgate; print({'openai', 'anthropic', 'ollama', 'httpx'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

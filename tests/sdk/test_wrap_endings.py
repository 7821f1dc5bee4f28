"""How a wrapped call ends: early, cancelled, failed, or after retries."""

import asyncio
import gc
import time

import pytest

import tailgate
from tailgate import attributes as names
from tests.sdk.clients import ask, calls, connect, drained, settled, the_call, wrapped
from tests.sdk.model_server import ModelServer
from tests.support.processes import eventually

LIBRARIES = ["chat", "groq", "messages", "ollama"]


@pytest.fixture
def model():
    with ModelServer() as running:
        yield running


def status(spans):
    (span,) = calls(spans)
    return span.status


@pytest.mark.parametrize("api", LIBRARIES)
def test_closing_early_cancels(api, model, spans):
    stream = ask(api, wrapped(api, model), stream=True)
    next(stream)
    assert not calls(spans)
    stream.close()
    assert status(spans) == "cancelled"
    assert api == "ollama" or stream.response.is_closed


@pytest.mark.parametrize("api", LIBRARIES)
async def test_closing_an_async_stream_early_cancels(api, model, spans):
    stream = await ask(api, wrapped(api, model, asynchronous=True), stream=True)
    await anext(stream)
    await (stream.aclose() if api == "ollama" else stream.close())
    assert status(spans) == "cancelled"


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_leaving_a_helper_unread_cancels(api, model, spans):
    with ask(api, wrapped(api, model), "stream") as stream:
        pass
    assert stream is not None
    assert status(spans) == "cancelled"


@pytest.mark.parametrize("api", LIBRARIES)
def test_a_dropped_stream_ends_at_its_last_chunk(api, model, spans):
    client = wrapped(api, model)
    with tailgate.step("reading"):
        stream = ask(api, client, stream=True)
        next(stream)
    time.sleep(0.02)
    del stream
    if api == "groq":  # its streams refer to themselves
        gc.collect()
    assert status(spans) == "cancelled"
    assert calls(spans)[0].duration_ms < spans.one("reading").duration_ms


def test_streams_that_are_never_read(model, spans):
    ask("ollama", wrapped("ollama", model), stream=True)
    assert not spans and not model.requests
    ask("chat", wrapped("chat", model), stream=True)
    assert status(spans) == "cancelled"


def test_leaving_after_the_model_finished_is_ok(model, spans):
    with ask("chat", wrapped("chat", model), stream=True) as stream:
        next(chunk for chunk in stream if chunk.usage)
    the_call(spans, streamed=True)


@pytest.mark.parametrize("api", LIBRARIES)
async def test_cancelling_a_stalled_stream(api, model, spans):
    model.after_first_text = "stall"
    stream = await ask(api, wrapped(api, model, asynchronous=True), stream=True)
    while "='a'" not in repr(await anext(stream)):
        pass
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(drained(stream), 0.02)
    assert status(spans) == "cancelled"
    assert names.CALL_FIRST_TOKEN_MS in calls(spans)[0].attributes


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("fault", ["refusal", "error", "hang up"])
@pytest.mark.parametrize("api", LIBRARIES)
async def test_failures_raise_as_before(api, fault, asynchronous, model, spans):
    async def failure(client):
        model.refusals, model.after_first_text = [400] * (fault == "refusal"), fault
        with pytest.raises(Exception) as raised:
            await drained(await settled(ask(api, client, stream=True)))
        return raised.type

    kind = await failure(connect(api, model.url, asynchronous))
    assert await failure(wrapped(api, model, asynchronous)) is kind
    assert status(spans) == "error"
    assert calls(spans)[0].attributes[names.ERROR_TYPE] == kind.__name__


def test_an_error_event_in_raw_lines_is_an_error(model, spans):
    model.after_first_text = "error"
    with ask("chat", wrapped("chat", model), "with_streaming_response.create", stream=True) as raw:
        list(raw.iter_lines())
    assert status(spans) == "error"


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("api", ["chat", "groq", "messages"])
async def test_retries_and_their_waits_are_steps(api, asynchronous, model, spans):
    model.refusals = [429, 503]
    await drained(await settled(ask(api, wrapped(api, model, asynchronous), stream=True)))
    call = the_call(spans, streamed=True)
    steps = [span for span in spans if span.name.startswith("retry")]
    assert [step.name for step in steps] == ["retry", "retry_wait"] * 2
    assert [step.attributes["http.response.status_code"] for step in steps[::2]] == [429, 503]
    assert all(step.duration_ms >= 29 for step in steps[1::2])
    assert call.attributes[names.CALL_SENT_MS] >= sum(step.duration_ms for step in steps)


async def test_cancelling_the_wait_for_a_retry(model, spans):
    model.refusals, model.retry_after_ms = [429], 30_000
    task = asyncio.create_task(ask("chat", wrapped("chat", model, asynchronous=True)))
    await asyncio.to_thread(eventually, lambda: spans)
    task.cancel()
    await asyncio.wait([task])
    assert spans.one("retry_wait").status == status(spans) == "cancelled"


async def test_concurrent_calls_keep_their_own_parents(model, spans):
    client = wrapped("chat", model, asynchronous=True)

    async def one(name):
        with tailgate.action(name):
            async for _ in await ask("chat", client, model=name, stream=True):
                with tailgate.step(f"show {name}"):
                    pass

    await asyncio.gather(*map(one, "abc"))
    for name in "abc":
        parents = {span.parent_span_id for span in spans if span.name.endswith(f" {name}")}
        assert parents == {spans.one(name).span_id}

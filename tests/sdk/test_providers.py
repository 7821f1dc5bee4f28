"""The real clients of Bedrock, Gemini, Cohere and Mistral, through `wrap` and `call.stream`."""

import inspect

import boto3
import cohere
import pytest
from google import genai
from mistralai.client import Mistral

import tailgate
from tailgate import attributes as names
from tests.sdk import providers


def user(text):
    return [{"role": "user", "content": text}]


def bedrock(url):
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def gemini(url):
    return genai.Client(api_key="none", vertexai=False, http_options={"base_url": url})


def mistral(url):
    return Mistral(api_key="none", server_url=url)


def converse(method, text):
    return method(modelId="m", messages=user([{"text": text}]))


def chat(method, text):
    return method(model="m", messages=user(text))


def generate(method, text):
    return method(model="m", contents=text)


# A client, how to ask it, and its methods with and without a stream.
APIS = {
    "bedrock": (bedrock, converse, lambda c: (c.converse_stream, c.converse)),
    "gemini": (
        gemini,
        generate,
        lambda c: (c.models.generate_content_stream, c.models.generate_content),
    ),
    "gemini async": (
        gemini,
        generate,
        lambda c: (c.aio.models.generate_content_stream, c.aio.models.generate_content),
    ),
    "cohere": (
        lambda url: cohere.ClientV2("none", base_url=url),
        chat,
        lambda c: (c.chat_stream, c.chat),
    ),
    "cohere async": (
        lambda url: cohere.AsyncClientV2("none", base_url=url),
        chat,
        lambda c: (c.chat_stream, c.chat),
    ),
    "mistral": (mistral, chat, lambda c: (c.chat.stream, c.chat.complete)),
    "mistral async": (mistral, chat, lambda c: (c.chat.stream_async, c.chat.complete_async)),
}


@pytest.fixture(scope="module")
def url():
    with providers.serving() as url:
        yield url


@pytest.fixture(params=APIS)
def ask(request, url, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("MISTRAL_SDK_TELEMETRY", "false")
    make, call, methods = APIS[request.param]
    client = make(url)

    async def ask(text="why?", *, wrap, stream=True):
        answer = call(methods(tailgate.wrap(client) if wrap else client)[not stream], text)
        return await answer if inspect.isawaitable(answer) else answer

    return ask


async def read(chunks):
    chunks = chunks["stream"] if isinstance(chunks, dict) else chunks
    return [chunk async for chunk in chunks] if hasattr(chunks, "__aiter__") else list(chunks)


async def streamed(ask, spans, wrap, text="why?"):
    if wrap:
        await read(await ask(text, wrap=True))
    else:
        with tailgate.llm("m") as call:
            await read(call.stream(await ask(text, wrap=False)))
    (call,) = (span for span in spans if names.MODEL_CALL in span.attributes)
    return call


@pytest.mark.parametrize("wrap", [True, False])
async def test_a_stream_has_its_reasoning_its_first_token_and_its_counts(ask, spans, wrap):
    call = await streamed(ask, spans, wrap)
    found, pause_ms = call.attributes, providers.PAUSE_S * 1000
    assert (call.status, found[names.REQUEST_MODEL]) == ("ok", "m")
    assert pause_ms <= found[names.CALL_FIRST_REASONING_MS] < found[names.CALL_FIRST_TOKEN_MS]
    assert found[names.CALL_FIRST_TOKEN_MS] >= 2 * pause_ms
    assert names.CALL_FIRST_TOKEN_IS_BYTE not in found
    assert (found[names.INPUT_TOKENS], found[names.OUTPUT_TOKENS]) == (100, 30)


async def test_a_cut_stream_is_an_error(ask, spans):
    call = await streamed(ask, spans, True, "cut")
    assert (call.status, call.attributes[names.ERROR_TYPE]) == ("error", "stream_cut")


async def test_a_whole_answer_has_its_counts(ask, spans):
    await ask(wrap=True, stream=False)
    (found,) = (span.attributes for span in spans if names.MODEL_CALL in span.attributes)
    assert (found[names.INPUT_TOKENS], found[names.OUTPUT_TOKENS]) == (100, 30)


@pytest.mark.parametrize(("total", "output"), [(150, 50), (130, 30), (None, 30)])
def test_reasoning_that_is_counted_beside_the_output_is_added_to_it(spans, total, output):
    usage = {"prompt_tokens": 100, "completion_tokens": 30, "total_tokens": total}
    with tailgate.llm("grok") as call:
        call.response({"usage": usage | {"completion_tokens_details": {"reasoning_tokens": 20}}})
    assert spans[0].attributes[names.OUTPUT_TOKENS] == output

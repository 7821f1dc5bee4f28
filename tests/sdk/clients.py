"""The real client libraries, pointed at a `ModelServer`, and one call for each of their APIs."""

import inspect
import ssl
from operator import attrgetter

import anthropic
import groq
import ollama
import openai

import tailgate
from tailgate import attributes as names

PROMPT = "a secret prompt"
MESSAGES = [{"role": "user", "content": PROMPT}]
USAGE = {"stream_options": {"include_usage": True}}
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused; loading certificates is slow

# The library, the method, and its arguments.
APIS = {
    "chat": ("openai", "chat.completions.create", {"messages": MESSAGES}),
    "azure": ("azure", "chat.completions.create", {"messages": MESSAGES}),
    "responses": ("openai", "responses.create", {"input": PROMPT}),
    "groq": ("groq", "chat.completions.create", {"messages": MESSAGES}),
    "messages": ("anthropic", "messages.create", {"messages": MESSAGES, "max_tokens": 9}),
    "beta": ("anthropic", "beta.messages.create", {"messages": MESSAGES, "max_tokens": 9}),
    "ollama": ("ollama", "chat", {"messages": MESSAGES}),
    "generate": ("ollama", "generate", {"prompt": PROMPT}),
}


def connect(api, url, asynchronous=False):
    library, prefix = APIS[api][0], "Async" if asynchronous else ""
    http = {"verify": _TLS, "trust_env": False}
    if library == "ollama":
        return getattr(ollama, f"{prefix}Client")(url, **http)
    module, name, where = {
        "openai": (openai, "OpenAI", {"base_url": f"{url}/v1"}),
        "azure": (openai, "AzureOpenAI", {"azure_endpoint": url, "api_version": "1"}),
        "groq": (groq, "Groq", {"base_url": url}),
        "anthropic": (anthropic, "Anthropic", {"base_url": url}),
    }[library]
    http_client = getattr(module, f"Default{prefix}HttpxClient")(**http)
    return getattr(module, prefix + name)(api_key="none", http_client=http_client, **where)


def ask(api, client, method="create", model="m", **more):
    _, path, arguments = APIS[api]
    if more.get("stream") and api in ("chat", "azure"):
        more |= USAGE
    return attrgetter(path.replace("create", method))(client)(model=model, **arguments, **more)


def wrapped(api, model, asynchronous=False, **options):
    return tailgate.wrap(connect(api, model.url, asynchronous), **options)


def calls(spans):
    return [span for span in spans if span.attributes.get(names.MODEL_CALL)]


def the_call(spans, streamed, status="ok"):
    """The only model call, which must hold all that the server said."""
    (span,) = calls(spans)
    found = span.attributes
    assert span.status == status
    assert (found[names.REQUEST_MODEL], found[names.RESPONSE_MODEL]) == ("m", "served")
    assert (found[names.INPUT_TOKENS], found[names.OUTPUT_TOKENS]) == (100, 10)
    assert (names.CALL_FIRST_TOKEN_MS in found) == streamed
    if streamed:
        moments = [names.CALL_SENT_MS, names.CALL_FIRST_REASONING_MS, names.CALL_FIRST_TOKEN_MS]
        times = [*map(found.get, moments), found[names.CALL_LAST_TOKEN_MS], span.duration_ms]
        assert times == sorted(times)
    assert PROMPT not in repr(spans)
    return span


async def settled(value):
    return await value if inspect.isawaitable(value) else value


async def drained(stream):
    return [chunk async for chunk in stream] if hasattr(stream, "__aiter__") else list(stream)

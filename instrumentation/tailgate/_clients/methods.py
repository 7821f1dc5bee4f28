"""Hooks on the public methods of the Bedrock, Gemini, Cohere and Mistral clients."""

import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import reduce, wraps
from typing import Any
from urllib.parse import urlsplit

from tailgate._clients.bodies import follow_chunks
from tailgate._clients.lazy import lazy_stream, lazy_stream_async, when_read
from tailgate._clients.target import EMBEDDINGS, Target, Wrapping
from tailgate._clients.watch import Watch
from tailgate._core.context import current
from tailgate._core.state import state
from tailgate._llm.call import call_spec

Method = Callable[..., Any]

# For each library: its provider's name, where it keeps its address, and its methods' operations.
_LIBRARIES: dict[str, tuple[str, Callable[[Any], str], dict[str, str]]] = {
    "botocore": (
        "aws.bedrock",
        lambda client: client.meta.endpoint_url,
        {"converse": "chat", "converse_stream": "chat"},
    ),
    "google.genai": (
        "gcp.gen_ai",
        lambda client: client._api_client._http_options.base_url,
        {
            f"{models}.{method}": operation
            for models in ("models", "aio.models")
            for method, operation in (
                ("generate_content", "generate_content"),
                ("generate_content_stream", "generate_content"),
                ("embed_content", EMBEDDINGS),
            )
        },
    ),
    "cohere": (
        "cohere",
        lambda client: client._client_wrapper.get_base_url(),
        {"chat": "chat", "chat_stream": "chat", "embed": EMBEDDINGS, "rerank": "rerank"},
    ),
    "mistralai": (
        "mistral_ai",
        lambda client: client.sdk_configuration.get_server_details()[0],
        {
            f"{method}{suffix}": operation
            for suffix in ("", "_async")
            for method, operation in (
                ("chat.complete", "chat"),
                ("chat.stream", "chat"),
                ("embeddings.create", EMBEDDINGS),
            )
        },
    ),
}


def install(client: Any, wrapping: Wrapping) -> None:
    provider, address_of, operations = _LIBRARIES[wrapping.library]
    host = urlsplit(address_of(client)).hostname or ""
    for path, operation in operations.items():
        *parents, name = path.split(".")
        owner = reduce(getattr, parents, client)

        def target_of(options: dict[str, Any], operation: str = operation) -> Target:
            model = options.get("model") or options.get("modelId")
            spec = call_spec(model if isinstance(model, str) else "", provider, operation)
            return Target(spec, host, propagate=False)

        method = getattr(owner, name)
        if "stream" not in name:
            timed = _timed(method, target_of, Watch.respond)
        elif wrapping.library in _FOLLOWERS:
            timed = _timed(method, target_of, _FOLLOWERS[wrapping.library])
        else:
            is_async = "aio" in parents or type(client).__name__.startswith("Async")
            timed = _lazily_timed(method, target_of, is_async)
        setattr(owner, name, wraps(method)(timed))


def _timed(
    method: Method, target_of: Callable[[Any], Target], follow: Callable[[Watch, Any], None]
) -> Method:
    def timed(*args: Any, **kwargs: Any) -> Any:
        if state.off:
            return method(*args, **kwargs)
        with (watch := Watch(target_of(kwargs), current())):
            result = method(*args, **kwargs)
        watch.hand_over(follow, result)
        return result

    async def timed_async(*args: Any, **kwargs: Any) -> Any:
        if state.off:
            return await method(*args, **kwargs)
        with (watch := Watch(target_of(kwargs), current())):
            result = await method(*args, **kwargs)
        watch.hand_over(follow, result)
        return result

    return timed_async if inspect.iscoroutinefunction(method) else timed


def _lazily_timed(method: Method, target_of: Callable[[Any], Target], is_async: bool) -> Method:
    """For a method whose generator sends the request. Gemini's async one is awaited first."""

    def timed(*args: Any, **kwargs: Any) -> Any:
        if state.off:
            return method(*args, **kwargs)

        async def send_async(_: Watch) -> AsyncGenerator[Any, None]:
            source = method(*args, **kwargs)
            return await source if inspect.isawaitable(source) else source  # type: ignore[no-any-return]

        begin = when_read(target_of(kwargs))
        if is_async:
            return lazy_stream_async(begin, send_async)
        return lazy_stream(begin, lambda _: method(*args, **kwargs))

    async def timed_when_awaited(*args: Any, **kwargs: Any) -> Any:
        return await method(*args, **kwargs) if state.off else timed(*args, **kwargs)

    return timed_when_awaited if inspect.iscoroutinefunction(method) else timed


class _BedrockEvents:
    """In place of botocore's EventStream, which has only these two methods and no hook."""

    def __init__(self, watch: Watch, events: Any) -> None:
        self._watch, self._events = watch, events
        self._chunks = watch.read(events, watch.clock.observe)

    def __iter__(self) -> Iterator[Any]:
        return self._chunks

    def close(self) -> None:
        self._watch.abandon()
        self._events.close()


def _follow_bedrock(watch: Watch, response: Any) -> None:
    response["stream"] = _BedrockEvents(watch, response["stream"])
    watch.expect_stream()


def _follow_mistral(watch: Watch, stream: Any) -> None:
    follow_chunks(watch, stream, "generator")


_FOLLOWERS = {"botocore": _follow_bedrock, "mistralai": _follow_mistral}

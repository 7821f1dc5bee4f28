"""`wrap`: times the calls of a model's client by hooks on that one instance."""

from typing import Any, TypeVar

from tailgate._settings.log import warn_once

Client = TypeVar("Client")

# By package, how the name of a client's class ends.
_LIBRARIES = {
    **dict.fromkeys(("openai", "anthropic", "groq", "ollama", "cohere"), "Client"),
    "botocore": "BedrockRuntime",
    "google.genai": "Client",
    "mistralai": "Mistral",
}
_WRAPPING = "_tailgate_wrapping"


def wrap(client: Client, *, propagate: bool | None = None) -> Client:
    """Time the model calls of a client, and return it.

    It may be of OpenAI, Anthropic, Groq, Ollama, Bedrock, Gemini, Cohere or Mistral.
    `traceparent` is sent to private hosts only, unless `propagate` says always or never.
    """
    kind = type(client)
    library = _library(kind)
    if library is None:
        warn_once(
            f"cannot wrap a {kind.__module__}.{kind.__qualname__}: it is no client of OpenAI, "
            "Anthropic, Groq, Ollama, Bedrock, Gemini, Cohere or Mistral; "
            "time its calls with `tailgate.llm`"
        )
        return client
    try:
        _install(client, library, propagate)
    except Exception as error:
        warn_once(
            f"cannot wrap this version of {library} ({type(error).__name__}); "
            "time its calls with `tailgate.llm`"
        )
    return client


def _library(kind: type) -> str | None:
    for base in kind.__mro__:
        for package, ending in _LIBRARIES.items():
            if f"{base.__module__}.".startswith(f"{package}.") and base.__name__.endswith(ending):
                return package
    return None


def _install(client: Any, library: str, propagate: bool | None) -> None:
    # Imported here, to keep `import tailgate` quick.
    from tailgate._clients import methods, ollama, stainless
    from tailgate._clients.target import Wrapping

    if wrapping := vars(client).get(_WRAPPING):
        if propagate is not None:
            wrapping.propagate = propagate
        return
    wrapping = Wrapping(library, propagate, wrap)
    hooks = {"ollama": ollama} | dict.fromkeys(("openai", "anthropic", "groq"), stainless)
    hooks.get(library, methods).install(client, wrapping)
    setattr(client, _WRAPPING, wrapping)

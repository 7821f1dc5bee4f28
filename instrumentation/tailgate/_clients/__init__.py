"""`wrap`: times the calls of a model's client by hooks on that one instance."""

from typing import Any, TypeVar

from tailgate._settings.log import warn_once

Client = TypeVar("Client")

_LIBRARIES = ("openai", "anthropic", "groq", "ollama")
_WRAPPING = "_tailgate_wrapping"


def wrap(client: Client, *, propagate: bool | None = None) -> Client:
    """Time the model calls of an OpenAI, Anthropic, Groq or Ollama client, and return it.

    `traceparent` is sent to private hosts only, unless `propagate` says always or never.
    """
    kind = type(client)
    library = _library(kind)
    if library is None:
        warn_once(
            f"cannot wrap a {kind.__module__}.{kind.__qualname__}: it is not an OpenAI, Anthropic, "
            "Groq or Ollama client; time its calls with `tailgate.llm`"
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
        package = str(base.__module__).partition(".")[0]
        if package in _LIBRARIES and base.__name__.endswith("Client"):
            return package
    return None


def _install(client: Any, library: str, propagate: bool | None) -> None:
    # Imported here, to keep `import tailgate` quick.
    from tailgate._clients import ollama, stainless
    from tailgate._clients.target import Wrapping

    if wrapping := vars(client).get(_WRAPPING):
        if propagate is not None:
            wrapping.propagate = propagate
        return
    wrapping = Wrapping(library, propagate, wrap)
    (ollama if library == "ollama" else stainless).install(client, wrapping)
    setattr(client, _WRAPPING, wrapping)

"""What a request asks for, of which host, and whether that host is told the trace's id."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, NamedTuple

from tailgate._core.span import Spec
from tailgate._llm.call import call_spec

EMBEDDINGS = "embeddings"

# By the end of the path; the first match counts.
_OPERATIONS = {
    "/chat/completions": "chat",
    "/completions": "text_completion",
    "/responses": "chat",
    "/embeddings": EMBEDDINGS,
    "/v1/messages": "chat",
    "/api/chat": "chat",
    "/api/generate": "text_completion",
    "/api/embed": EMBEDDINGS,
}
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".svc", ".lan", ".home.arpa")
_AZURE_SUFFIXES = (".azure.com", ".azure.us", ".azure.cn")


class Target(NamedTuple):
    spec: Spec
    host: str
    propagate: bool


@dataclass
class Wrapping:
    """The settings of one wrapped client."""

    library: str
    propagate: bool | None
    wrap: Callable[..., Any]  # for the client's copies

    def target(self, method: str, path: str, body: object, host: str) -> Target | None:
        """The model call that this request is, if it is one."""
        if (operation := operation_of(method, path)) is None:
            return None
        model = body.get("model") if isinstance(body, Mapping) else None
        model = getattr(model, "value", model)  # an enum
        spec = call_spec(model if isinstance(model, str) else "", self._provider(host), operation)
        return Target(spec, host, is_private(host) if self.propagate is None else self.propagate)

    def _provider(self, host: str) -> str:
        if self.library != "openai" or host.endswith(".openai.com"):
            return self.library
        # Any server may speak OpenAI's protocol.
        return "azure.ai.openai" if host.endswith(_AZURE_SUFFIXES) else ""


def operation_of(method: str, path: str) -> str | None:
    path = path.partition("?")[0]
    found = (name for end, name in _OPERATIONS.items() if path.endswith(end))
    return next(found, None) if method.upper() == "POST" else None


@lru_cache(maxsize=64)
def is_private(host: str) -> bool:
    """Judged by the name alone: a look-up could stall the call."""
    try:
        return not ip_address(host).is_global
    except ValueError:
        name = host.rstrip(".")
        return "." not in name or name.endswith(_PRIVATE_SUFFIXES)

"""What to paste so that spans reach this server."""

import json
import re
import shlex
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tailgate_dashboard.context import Context
from tailgate_sql.files import as_option

WAYS = {
    "sdk": "Python SDK",
    "otel": "OpenTelemetry, HTTP",
    "grpc": "OpenTelemetry, gRPC",
    "files": "Trace files",
}

_EVERYWHERE = ("0.0.0.0", "::", "")
_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?", re.ASCII)
_HEADERS = 'export OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20YOUR_TOKEN"'
_APPLICATION = """\
import time
import tailgate

tailgate.init(service="my-app", endpoint="{endpoint}")

@tailgate.step("ann_search")
def retrieve(question):
    time.sleep(0.05)

@tailgate.action("ask", p95="1.2s")
def ask(question):
    retrieve(question)

ask("Is it on?")"""


@dataclass(frozen=True)
class Snippet:
    words: str  # what stands between backticks is code
    code: str


def snippets(context: Context, way: str, browser_host: str = "") -> list[Snippet]:
    """`browser_host` is the Host header: the name under which others reach this machine."""
    if way == "files":
        words = (
            "On this server's machine, name files or folders of traces from OTLP, Jaeger, Zipkin, "
            "Langfuse, LangSmith or Phoenix, or plain CSV, compressed or not. "
            "Importing a file twice changes nothing."
        )
        return [Snippet(words, f"tailgate import {as_option(context.store)} traces/")]
    endpoint = _endpoint(context, way, browser_host)
    token = []
    if name := context.token_variable:
        words = f"Senders need a token. Replace `YOUR_TOKEN` with this server's token `{name}`."
        token = [Snippet(words, _HEADERS)]
    if way == "sdk":
        words = (
            "Mark what a user waits for as an action, and its parts as steps. This runs as it is."
        )
        return [_install(), *token, Snippet(words, _APPLICATION.format(endpoint=endpoint))]
    variables = {
        "OTEL_SERVICE_NAME": "my-app",
        "OTEL_RESOURCE_ATTRIBUTES": "service.version=v1",
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc" if way == "grpc" else "http/protobuf",
    }
    words = (
        "An application that already exports OpenTelemetry traces needs only these, in any "
        "language. `service.version` names the release."
    )
    exports = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    return [Snippet(words, exports), *token]


def caveats(context: Context) -> list[str]:
    """What else may stand between a sender and this server."""
    found = []
    if re.fullmatch(r"localhost|127\.[\d.]+|::1", context.listens_on):
        found.append(
            "Only this machine can send here. For other machines and containers, set "
            "`TAILGATE_TOKEN` and serve with `--host 0.0.0.0`."
        )
    if context.otlp_http_url.startswith("https:"):
        found.append(
            "The address must be one that the certificate names. If its authority is private, "
            "give senders that authority's file in `OTEL_EXPORTER_OTLP_CERTIFICATE`."
        )
    return found


def _endpoint(context: Context, way: str, browser_host: str) -> str:
    scheme, _, address = context.otlp_http_url.partition("://")
    host, _, port = (context.otlp_grpc_address if way == "grpc" else address).rpartition(":")
    if context.listens_on in _EVERYWHERE and (named := _HOST.fullmatch(browser_host)):
        host = named[1]
    return f"{scheme}://{host}:{port}"


@cache
def _install() -> Snippet:
    """Tailgate is not on PyPI, where its name could be anyone's."""
    try:
        origin = json.loads(metadata.distribution("tailgate").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    sdk = Path(unquote(urlsplit(origin.get("url", "")).path), "instrumentation")
    if sdk.is_absolute() and sdk.is_dir():
        words = "Install the SDK from Tailgate's source. On another machine, use a clone there."
        return Snippet(words, f"pip install {shlex.quote(str(sdk))}")
    return Snippet("Install the SDK, in a clone of Tailgate.", "pip install ./instrumentation")

"""Stands before an HTTP application, and turns away foreign pages and those without a token."""

import base64
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tailgate_collector.pipeline.queue import Queue
from tailgate_collector.receive import intake, otlp_http
from tailgate_server.access import Access, Right, is_loopback
from tailgate_server.http.sign_in import SignIn

_Headers = Mapping[bytes, bytes]
_Refusal = tuple[int, str]

_EXPORT_PATHS = (*otlp_http.PATHS, *otlp_http.DISCARDED_PATHS)
_PROTECTIONS = [
    (b"x-frame-options", b"DENY"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]
_FOREIGN_HOST = "this host name is not known here; start `tailgate serve` with --allow-host NAME"
_FOREIGN_PAGE = "another site's page may not call this; see --allow-host and --cors-origin"
_NO_TOKEN = "this server needs a token; send `Authorization: Bearer TOKEN`, or set TAILGATE_TOKEN"
_INGEST_ONLY = "the ingest token cannot read; use the server's TAILGATE_TOKEN"


class _Guard:
    def __init__(self, app: ASGIApp, access: Access, host: str) -> None:
        self._app, self._access = app, access
        # Beyond loopback there is a token, which a page under a rebound name does not have.
        self._checks_host = is_loopback(host)
        self._names = frozenset(map(_without_port, access.allowed_hosts))

    def _foreign(self, headers: _Headers, origins: tuple[str, ...] = ()) -> _Refusal | None:
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        if self._checks_host and not _is_known(host, self._names):
            return 403, _FOREIGN_HOST
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower()
            is_ours = origin.partition("://")[2] in (host, *self._access.allowed_hosts)
            return None if is_ours or origin in origins else (403, _FOREIGN_PAGE)
        # An image or script tag sends no Origin. A link may be followed from anywhere.
        is_ours = headers.get(b"sec-fetch-site") in (None, b"same-origin", b"none")
        is_link = headers.get(b"sec-fetch-mode") == b"navigate"
        return None if is_ours or is_link else (403, _FOREIGN_PAGE)


class OtlpGuard(_Guard):
    def __init__(self, app: ASGIApp, access: Access, host: str, queue: Queue) -> None:
        super().__init__(app, access, host)
        self._queue = queue
        self._across_origins = CORSMiddleware(
            self._admit,
            allow_origins=access.cors_origins,
            allow_methods=["POST"],
            allow_headers=["*"],
            allow_credentials=True,  # sendBeacon insists; no cookie counts on this port
            allow_private_network=True,
            expose_headers=["Retry-After"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        origins = self._access.cors_origins if scope["path"] in _EXPORT_PATHS else ()
        answer: ASGIApp = self._across_origins if origins and b"origin" in headers else self._admit
        if refusal := self._foreign(headers, origins):
            answer = self._counted(scope, refusal, intake.FOREIGN)
        return await answer(scope, receive, send)

    def _counted(self, scope: Scope, refusal: _Refusal, reason: str) -> ASGIApp:
        if scope["path"] in otlp_http.PATHS:
            self._queue.count(refused_export=reason)
        return _refuse(scope, refusal)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, is_export = dict(scope["headers"]), scope["path"] in _EXPORT_PATHS
        right = self._access.right_of(headers.get(b"authorization", b""))
        if right is Right.NONE and is_export and self._access.is_token(_vendor_key(headers)):
            right = Right.INGEST
        scope[otlp_http.MAY_READ] = right is Right.READ
        needed = Right.INGEST if is_export or scope["path"].startswith("/v1/") else Right.READ
        answer = self._app
        if right < needed and scope["path"] != "/healthz":
            answer = self._counted(scope, _lacking(right), intake.NO_TOKEN)
        await answer(scope, receive, send)


class WebGuard(_Guard):
    def __init__(self, app: ASGIApp, access: Access, host: str, sign_in: SignIn | None) -> None:
        super().__init__(app, access, host)
        self._sign_in = sign_in

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_PROTECTIONS]
            await send(message)

        answer = await self._answer(scope, receive)
        return await answer(scope, receive, send_protected)

    async def _answer(self, scope: Scope, receive: Receive) -> ASGIApp:
        headers = dict(scope["headers"])
        if refusal := self._foreign(headers):
            return _refuse(scope, refusal)
        right = self._access.right_of(headers.get(b"authorization", b""))
        may_read = right is Right.READ or bool(self._sign_in and self._sign_in.knows(scope))
        scope[otlp_http.MAY_READ] = may_read
        if may_read or scope["path"] == "/healthz":
            # The origin is judged. Streamlit would judge it again, knowing nothing of a proxy.
            scope["headers"] = [pair for pair in scope["headers"] if pair[0] != b"origin"]
            return self._app
        if self._sign_in and scope["type"] == "http" and _is_page(scope["path"]):
            return await self._sign_in.answer(Request(scope, receive))
        return _refuse(scope, _lacking(right))


def _vendor_key(headers: _Headers) -> bytes:
    """Langfuse's SDK sends its secret key as a password, and LangSmith's in a header of its own."""
    scheme, _, encoded = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(encoded).partition(b":")[2]
    return headers.get(b"x-api-key", b"")


def _is_page(path: str) -> bool:
    return not path.startswith(("/api/", "/metrics", "/_stcore/"))


def _lacking(right: Right) -> _Refusal:
    return (403, _INGEST_ONLY) if right is Right.INGEST else (401, _NO_TOKEN)


def _refuse(scope: Scope, refusal: _Refusal) -> ASGIApp:
    if scope["type"] == "websocket":
        return _close_websocket
    status, reason = refusal
    response: Response = JSONResponse({"error": reason}, status)
    if scope["path"] in _EXPORT_PATHS:
        response = otlp_http.refusal(status, reason, otlp_http.media_type_of(Request(scope)))
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _close_websocket(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close", "code": 1008})


@lru_cache(maxsize=64)
def _is_known(host: str, names: frozenset[str]) -> bool:
    """Only a name can be pointed at us by a stranger, so every numeric address will do."""
    name = _without_port(host)
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost") or name in names
    return True


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]

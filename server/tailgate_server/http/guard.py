"""Stands before an HTTP application, and turns away foreign pages and those without a token."""

import base64
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import quote

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tailgate_collector.pipeline.queue import Queue
from tailgate_collector.receive import intake, otlp_http
from tailgate_dashboard.context import ROLE_HEADER, USER_HEADER
from tailgate_server.access import Access, Caller, Right, is_loopback
from tailgate_server.http.sign_in import OWN_PATHS, SignIn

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
_INGEST_ONLY = "the ingest token cannot read; use TAILGATE_TOKEN, or the role viewer or sql"
_NOT_FOR_SENDING = "this token cannot send spans; use one with the role ingest"
_NO_SQL = "a viewer cannot run queries or commands; use a token with the role sql"
_USER, _ROLE = USER_HEADER.encode(), ROLE_HEADER.encode()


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
        caller = self._access.caller(headers.get(b"authorization", b""))
        if is_export and not caller.may_send:
            as_vendor = self._access.caller(b"Bearer " + _vendor_key(headers))
            caller = as_vendor if as_vendor.may_send else caller
        scope[otlp_http.MAY_READ] = bool(caller.right)
        is_allowed = (
            caller.may_send if is_export or scope["path"].startswith("/v1/") else caller.right
        )
        answer = self._app
        if not is_allowed and scope["path"] != "/healthz":
            answer = self._counted(scope, _lacking(caller, _NOT_FOR_SENDING), intake.NO_TOKEN)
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
        if (prefix := self._access.prefix) and scope["path"] == prefix:
            return RedirectResponse(f"{prefix}/")  # or the page's relative links would miss it
        _strip(scope, prefix)
        path, caller = scope["path"], self._caller(scope)
        scope[otlp_http.MAY_READ] = bool(caller.right)
        is_page = scope["type"] == "http" and _is_page(path)
        if self._sign_in and is_page and (not caller.right or path in OWN_PATHS):
            return await self._sign_in.answer(Request(scope, receive))
        needed = Right.SQL if path.startswith("/api/") else Right.VIEWER
        if caller.right < needed and path != "/healthz":
            return _refuse(scope, _lacking(caller, _NO_SQL))
        # The origin is judged. Streamlit would judge it again, knowing nothing of a proxy.
        scope["headers"] = [
            *(pair for pair in scope["headers"] if pair[0] not in (b"origin", _USER, _ROLE)),
            (_USER, quote(caller.name or "").encode()),
            (_ROLE, caller.right.name.lower().encode()),
        ]
        return partial(self._while_allowed, caller) if scope["type"] == "websocket" else self._app

    def _caller(self, scope: Scope) -> Caller:
        caller = self._access.caller(dict(scope["headers"]).get(b"authorization", b""))
        signed_in = self._sign_in.caller(scope) if self._sign_in and not caller.right else caller
        return signed_in if signed_in.right else caller

    async def _while_allowed(
        self, caller: Caller, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """An open tab would otherwise outlast its token, its role and its cookie."""
        is_closed = False

        async def checked() -> Message:
            nonlocal is_closed
            message = await receive()
            if message["type"] != "websocket.receive" or self._caller(scope) == caller:
                return message
            is_closed = True
            await _close_websocket(scope, receive, send)
            return {"type": "websocket.disconnect", "code": 1008}

        async def send_if_open(message: Message) -> None:
            if not is_closed:
                await send(message)

        await self._app(scope, checked, send_if_open)


def _strip(scope: Scope, prefix: str) -> None:
    """A proxy may have taken it off already."""
    if prefix and scope["path"].startswith(f"{prefix}/"):
        scope["path"] = scope["path"].removeprefix(prefix)
        scope["raw_path"] = scope["raw_path"].removeprefix(prefix.encode())


def _vendor_key(headers: _Headers) -> bytes:
    """Langfuse's SDK sends its secret key as a password, and LangSmith's in a header of its own."""
    scheme, _, encoded = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(encoded).partition(b":")[2]
    return headers.get(b"x-api-key", b"")


def _is_page(path: str) -> bool:
    return not path.startswith(("/api/", "/metrics", "/healthz", "/_stcore/"))


def _lacking(caller: Caller, for_a_reader: str) -> _Refusal:
    if caller.right:
        return 403, for_a_reader
    return (403, _INGEST_ONLY) if caller.may_send else (401, _NO_TOKEN)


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

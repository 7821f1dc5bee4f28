"""OTLP over HTTP, as an ASGI application."""

from collections.abc import Sequence

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tailgate_collector import deliveries
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.limits import MAX_BODY_BYTES
from tailgate_collector.inbox import Unavailable
from tailgate_collector.ingest import Ingest
from tailgate_collector.receive import bodies
from tailgate_collector.receive.replies import RETRY_AFTER_S, acknowledgement

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_DECODERS = {
    _JSON: deliveries.from_json,
    _PROTOBUF: deliveries.from_protobuf,
    "application/protobuf": deliveries.from_protobuf,
}
_CODES = {413: code_pb2.RESOURCE_EXHAUSTED, 503: code_pb2.UNAVAILABLE}


def create_app(ingest: Ingest, middleware: Sequence[Middleware] = ()) -> Starlette:
    def accept(body: bytes, media_type: str, encoding: str) -> Message:
        delivery = _DECODERS[media_type](bodies.decompress(body, encoding))
        ingest.inbox.put(delivery)
        return acknowledgement(delivery)

    async def export(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if media_type not in _DECODERS:
            return _refusal(415, f"set Content-Type to {_PROTOBUF} or {_JSON}", _JSON)
        if encoding not in bodies.ENCODINGS:
            return _refusal(415, "set Content-Encoding to gzip, deflate or zstd", media_type)
        try:
            body = await _body(request)
            return _reply(await run_in_threadpool(accept, body, media_type, encoding), media_type)
        except bodies.TooLarge as error:
            return _refusal(413, str(error), media_type)
        except (DecodeError, ClientDisconnect) as error:
            return _refusal(400, str(error), media_type)
        except Unavailable as error:
            return _refusal(503, str(error), media_type)

    async def healthz(request: Request) -> Response:
        health = ingest.health()
        return JSONResponse(health, 200 if health["status"] == "ok" else 503)

    routes = [Route("/v1/traces", export, methods=["POST"]), Route("/healthz", healthz)]
    app = Starlette(routes=routes, middleware=middleware)
    app.router.redirect_slashes = False  # stock exporters count a redirect as delivered
    return app


async def _body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise bodies.TooLarge
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise bodies.TooLarge
    return b"".join(chunks)


def _reply(message: Message, media_type: str, status: int = 200) -> Response:
    body = (
        MessageToJson(message, indent=None) if media_type == _JSON else message.SerializeToString()
    )
    headers = {"Retry-After": str(RETRY_AFTER_S)} if status == 503 else None
    return Response(body, status, headers, media_type)


def _refusal(status: int, reason: str, media_type: str) -> Response:
    code = _CODES.get(status, code_pb2.INVALID_ARGUMENT)
    return _reply(status_pb2.Status(code=code, message=reason), media_type, status)

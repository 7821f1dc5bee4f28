"""OTLP over HTTP, as an ASGI application."""

import re
from contextlib import suppress

from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tailgate.attributes import COLLECTOR_HEADER, UNSAMPLED_HEADER
from tailgate_collector.decode.errors import DecodeError, TooLarge
from tailgate_collector.decode.limits import MAX_BODY_BYTES
from tailgate_collector.pipeline import deliveries
from tailgate_collector.pipeline.queue import Collector, Unavailable
from tailgate_collector.receive import bodies, intake
from tailgate_collector.receive.replies import RETRY_AFTER_S, acknowledgement

# The SDKs of Langfuse and LangSmith add paths of their own to the address that they are given.
PATHS = ("/v1/traces", "/api/public/otel/v1/traces", "/otel/v1/traces")
# Stock SDKs export these too, and would log an error each time.
DISCARDED_PATHS = ("/v1/metrics", "/v1/logs")
MAY_READ = "tailgate.may_read"  # in the ASGI scope: whether /healthz may give its details

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_DECODERS = {
    _JSON: deliveries.from_json,
    _PROTOBUF: deliveries.from_protobuf,
    "application/protobuf": deliveries.from_protobuf,
}
_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    503: code_pb2.UNAVAILABLE,
}


def create_app(ingest: Collector) -> Starlette:
    arrivals = intake.Arrivals()

    def accept(chunks: list[bytes], media_type: str, encoding: str) -> Response:
        body = b"".join(chunks)
        chunks.clear()
        # Caught in this thread: passed on, a traceback keeps the body until a garbage collection.
        try:
            delivery = intake.accept(ingest.queue, _DECODERS[media_type], body, encoding)
        except (DecodeError, Unavailable) as error:
            return refuse(error, media_type)
        return _reply(acknowledgement(delivery), media_type)

    def refuse(error: Exception, media_type: str) -> Response:
        if isinstance(error, Unavailable):
            return refusal(503, str(error), media_type)
        if isinstance(error, DecodeError):
            ingest.queue.count(refused_export=intake.reason_for(error))
        return refusal(413 if isinstance(error, TooLarge) else 400, str(error), media_type)

    async def export(request: Request) -> Response:
        media_type = media_type_of(request)
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if media_type not in _DECODERS:
            ingest.queue.count(refused_export=intake.UNREADABLE)
            return refusal(415, f"set Content-Type to {_PROTOBUF} or {_JSON}", _JSON)
        if encoding not in bodies.ENCODINGS:
            ingest.queue.count(refused_export=intake.UNREADABLE)
            return refusal(415, "set Content-Encoding to gzip, deflate or zstd", media_type)
        if re.fullmatch("[0-9]{1,9}", unsampled := request.headers.get(UNSAMPLED_HEADER, "")):
            ingest.queue.count(unsampled=int(unsampled))
        chunks, held = [], 0
        try:
            announced = int(request.headers.get("content-length", 0))
            async for chunk in request.stream():
                if (size := max(announced, held + len(chunk))) > MAX_BODY_BYTES:
                    raise TooLarge
                arrivals.hold(len(chunk), size)
                held += len(chunk)
                chunks.append(chunk)
            return await run_in_threadpool(accept, chunks, media_type, encoding)
        except (DecodeError, ClientDisconnect, Unavailable) as error:
            return refuse(error, media_type)
        finally:
            arrivals.release(held)

    routes = [Route(path, export, methods=["POST"]) for path in PATHS]
    routes += (Route(path, _discard, methods=["POST"]) for path in DISCARDED_PATHS)
    app = Starlette(routes=[*routes, health_route(ingest)])
    app.router.redirect_slashes = False  # stock exporters count a redirect as delivered
    return app


def health_route(ingest: Collector) -> Route:
    async def healthz(request: Request) -> Response:
        health = ingest.health()
        told = health if request.scope.get(MAY_READ) else {"status": health["status"]}
        return JSONResponse(told, 503 if health["status"] == "unavailable" else 200)

    return Route("/healthz", healthz)


async def _discard(request: Request) -> Response:
    size = 0
    with suppress(ClientDisconnect):
        async for chunk in request.stream():
            if (size := size + len(chunk)) > MAX_BODY_BYTES:
                return refusal(413, str(TooLarge()), media_type_of(request))
    return _reply(Empty(), _JSON if media_type_of(request) == _JSON else _PROTOBUF)


def media_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _reply(message: Message, media_type: str, status: int = 200) -> Response:
    body = (
        MessageToJson(message, indent=None) if media_type == _JSON else message.SerializeToString()
    )
    headers = {COLLECTOR_HEADER: "1"}
    if status == 503:
        headers["Retry-After"] = str(RETRY_AFTER_S)
    return Response(body, status, headers, media_type)


def refusal(status: int, reason: str, media_type: str) -> Response:
    message = status_pb2.Status(code=_CODES.get(status, code_pb2.INVALID_ARGUMENT), message=reason)
    return _reply(message, media_type if media_type in _DECODERS else _JSON, status)

"""OTLP over HTTP, as an ASGI application."""

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tailgate_collector.decode.errors import DecodeError, TooLarge
from tailgate_collector.decode.limits import MAX_BODY_BYTES
from tailgate_collector.pipeline import deliveries
from tailgate_collector.pipeline.ingest import Ingest
from tailgate_collector.pipeline.queue import Unavailable
from tailgate_collector.receive import bodies, intake
from tailgate_collector.receive.replies import RETRY_AFTER_S, acknowledgement

PATH = "/v1/traces"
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


def create_app(ingest: Ingest) -> Starlette:
    arrivals = intake.Arrivals()

    def accept(chunks: list[bytes], media_type: str, encoding: str) -> Response:
        body = b"".join(chunks)
        chunks.clear()
        # Caught in this thread: passed on, a traceback keeps the body until a garbage collection.
        try:
            delivery = intake.accept(ingest.queue, _DECODERS[media_type], body, encoding)
        except (DecodeError, Unavailable) as error:
            return _refusal_for(error, media_type)
        return _reply(acknowledgement(delivery), media_type)

    async def export(request: Request) -> Response:
        media_type = media_type_of(request)
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if media_type not in _DECODERS:
            return refusal(415, f"set Content-Type to {_PROTOBUF} or {_JSON}", _JSON)
        if encoding not in bodies.ENCODINGS:
            return refusal(415, "set Content-Encoding to gzip, deflate or zstd", media_type)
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
            return _refusal_for(error, media_type)
        finally:
            arrivals.release(held)

    async def healthz(request: Request) -> Response:
        health = ingest.health()
        told = health if request.scope.get(MAY_READ) else {"status": health["status"]}
        return JSONResponse(told, 200 if health["status"] == "ok" else 503)

    app = Starlette(routes=[Route(PATH, export, methods=["POST"]), Route("/healthz", healthz)])
    app.router.redirect_slashes = False  # stock exporters count a redirect as delivered
    return app


def media_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _reply(message: Message, media_type: str, status: int = 200) -> Response:
    body = (
        MessageToJson(message, indent=None) if media_type == _JSON else message.SerializeToString()
    )
    headers = {"Retry-After": str(RETRY_AFTER_S)} if status == 503 else None
    return Response(body, status, headers, media_type)


def _refusal_for(error: Exception, media_type: str) -> Response:
    if isinstance(error, Unavailable):
        return refusal(503, str(error), media_type)
    return refusal(413 if isinstance(error, TooLarge) else 400, str(error), media_type)


def refusal(status: int, reason: str, media_type: str) -> Response:
    message = status_pb2.Status(code=_CODES.get(status, code_pb2.INVALID_ARGUMENT), message=reason)
    return _reply(message, media_type if media_type in _DECODERS else _JSON, status)

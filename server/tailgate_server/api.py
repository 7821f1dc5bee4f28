"""The HTTP API through which other commands reach a store that the server has open."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

import orjson
import polars as pl
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from tailgate_analysis import Connection
from tailgate_analysis.selection import Selection
from tailgate_analysis.text import json_rows
from tailgate_budgets import Rule, TailgateError
from tailgate_collector.pipeline.ingest import Ingest
from tailgate_collector.pipeline.queue import Collector
from tailgate_collector.receive.otlp_http import media_type_of
from tailgate_collector.span_table import SCHEMA
from tailgate_server.http.bodies import bounded_body
from tailgate_sql.query import as_frame, wire
from tailgate_sql.store import back_up

MAX_QUERY_SECONDS = 300
MAX_JSON_ROWS = 100_000
MAX_JSON_BYTES = 64 * 2**20
MAX_ARROW_BYTES = 512 * 2**20
MAX_QUERY_BODY_BYTES = 16 * 2**20
MAX_RUNNING = 2
MAX_WAITING = 32
MAX_SETTLE_S = 60

_Handler = Callable[[Request, bytes], Response]


def routes(connection: Connection, ingest: Collector, owner_token: str) -> list[Route]:
    """Only a command that can read the note beside the store has `owner_token`, and may write."""

    def query(request: Request, body: bytes) -> Response:
        asked = wire.unpack_query(orjson.loads(body))
        is_own = asked.is_own and _has_token(request, owner_token)
        asked = replace(asked, seconds=min(asked.seconds, MAX_QUERY_SECONDS), is_own=is_own)
        if request.headers.get(wire.SETTLE):
            _settle(ingest)
        if wire.ARROW in request.headers.get("accept", ""):
            table = connection.run(replace(asked, max_bytes=MAX_ARROW_BYTES), Selection())
            told = {wire.BURST_GAP: str(ingest.burst_gap_s)}
            return StreamingResponse(wire.pieces_of(table), headers=told, media_type=wire.ARROW)
        most = min(asked.max_rows or MAX_JSON_ROWS, MAX_JSON_ROWS + 1) + (asked.max_rows is None)
        table = connection.run(replace(asked, max_rows=most, max_bytes=MAX_JSON_BYTES), Selection())
        if len(table) > MAX_JSON_ROWS:
            raise TailgateError(f"the result has over {MAX_JSON_ROWS:,} rows; add a LIMIT")
        return Response(json_rows(as_frame(table)), media_type="application/json")

    reading = [Route("/api/query", _query_endpoint(query), methods=["POST"])]
    if isinstance(ingest, Ingest):  # a command writes to a lake by itself
        return reading + _writing_routes(connection, ingest, owner_token)
    return reading


def _writing_routes(connection: Connection, ingest: Ingest, owner_token: str) -> list[Route]:
    def import_spans(request: Request, body: bytes) -> Response:
        return JSONResponse(vars(ingest.import_spans(pl.read_ipc_stream(body).cast(SCHEMA))))

    def backup(request: Request, body: bytes) -> Response:
        _settle(ingest)
        target = Path(orjson.loads(body)["file"])
        return JSONResponse({"spans": back_up(ingest.writer.store, target)})

    def rebuild(request: Request, body: bytes) -> Response:
        asked = orjson.loads(body)
        if "rules" in asked:
            rules = connection.source.budgets().rules
            if [Rule.model_validate(rule) for rule in asked["rules"]] != rules:
                raise TailgateError(
                    "the running server follows other rules; put these in its budgets file, "
                    "or stop it first"
                )
            ingest.writer.use_rules(rules, force=True)
        return JSONResponse({"done": ingest.writer.rebuild_some()})

    return [
        Route("/api/import", _endpoint(import_spans, owner_token), methods=["POST"]),
        Route("/api/backup", _endpoint(backup, owner_token), methods=["POST"]),
        Route("/api/rebuild", _endpoint(rebuild, owner_token), methods=["POST"]),
    ]


def _settle(ingest: Collector) -> None:
    """An answer without the spans that were acknowledged could pass a gate that should fail."""
    if not ingest.settle_to_answer(MAX_SETTLE_S):
        raise TailgateError("the server is still storing spans that it took; try again shortly")


def _has_token(request: Request, token: str) -> bool:
    offered = request.headers.get("authorization", "").encode()
    return secrets.compare_digest(offered, f"Bearer {token}".encode())


def _endpoint(handle: _Handler, token: str) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        if not _has_token(request, token):
            return _error(403, "only a command beside the store may write to it")
        return await run_in_threadpool(_answer, handle, request, await request.body())

    return endpoint


def _query_endpoint(handle: _Handler) -> Callable[[Request], Awaitable[Response]]:
    admitted, running = asyncio.Semaphore(MAX_RUNNING + MAX_WAITING), asyncio.Semaphore(MAX_RUNNING)

    async def endpoint(request: Request) -> Response:
        if media_type_of(request) != "application/json":
            return _error(415, "set Content-Type to application/json")
        if admitted.locked():
            return _error(503, "too many queries are waiting; try again shortly")
        async with admitted:
            body = await bounded_body(request, MAX_QUERY_BODY_BYTES)
            if body is None:
                return _error(413, f"the request is over {MAX_QUERY_BODY_BYTES >> 20} MiB")
            async with running:
                if await request.is_disconnected():
                    return _error(400, "the caller has left")
                return await run_in_threadpool(_answer, handle, request, body)

    return endpoint


def _answer(handle: _Handler, request: Request, body: bytes) -> Response:
    try:
        return handle(request, body)
    except (TailgateError, ValueError) as error:
        return _error(400, str(error))


def _error(status: int, reason: str) -> Response:
    return JSONResponse({"error": reason}, status, {"Retry-After": "1"} if status == 503 else None)

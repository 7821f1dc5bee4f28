"""The HTTP API through which other commands reach a store that the server has open."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace

import orjson
import polars as pl
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tailgate_analysis import Connection
from tailgate_analysis.scope import Selection
from tailgate_analysis.source import as_frame
from tailgate_budgets import Rule, TailgateError
from tailgate_cli.output.tables import json_rows
from tailgate_collector.ingest import Ingest
from tailgate_collector.span_table import SCHEMA
from tailgate_sql import wire

MAX_QUERY_SECONDS = 300
MAX_JSON_ROWS = 100_000
_SETTLE_S = 2

_Handler = Callable[[Request, bytes], Response]


def routes(connection: Connection, ingest: Ingest, owner_token: str) -> list[Route]:
    """Only a command that can read the note beside the store has `owner_token`, and may write."""

    def query(request: Request, body: bytes) -> Response:
        asked = wire.unpack_query(orjson.loads(body))
        asked = replace(asked, seconds=min(asked.seconds, MAX_QUERY_SECONDS))
        if request.headers.get(wire.SETTLE):
            ingest.settle(_SETTLE_S)
        if wire.ARROW in request.headers.get("accept", ""):
            table = connection.run(asked, Selection())
            return Response(memoryview(wire.pack_table(table)), media_type=wire.ARROW)
        most = min(asked.max_rows or MAX_JSON_ROWS, MAX_JSON_ROWS + 1) + (asked.max_rows is None)
        table = connection.run(replace(asked, max_rows=most), Selection())
        if len(table) > MAX_JSON_ROWS:
            raise TailgateError(f"the result has over {MAX_JSON_ROWS:,} rows; add a LIMIT")
        return Response(json_rows(as_frame(table)), media_type="application/json")

    def import_spans(request: Request, body: bytes) -> Response:
        return JSONResponse(vars(ingest.writer.write(pl.read_ipc_stream(body).cast(SCHEMA))))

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
        Route("/api/query", _endpoint(query), methods=["POST"]),
        Route("/api/import", _endpoint(import_spans, owner_token), methods=["POST"]),
        Route("/api/rebuild", _endpoint(rebuild, owner_token), methods=["POST"]),
    ]


def _endpoint(
    handle: _Handler, token: str | None = None
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        offered = request.headers.get("authorization", "").encode()
        if token and not secrets.compare_digest(offered, f"Bearer {token}".encode()):
            return JSONResponse({"error": "only a command beside the store may write to it"}, 403)
        try:
            return await run_in_threadpool(handle, request, await request.body())
        except (TailgateError, ValueError) as error:
            return JSONResponse({"error": str(error)}, 400)

    return endpoint

"""`POST /api/backup`: a command beside the store asks its server for a copy."""

from collections.abc import Callable
from pathlib import Path

import orjson
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tailgate_collector.pipeline.ingest import Ingest
from tailgate_sql.store import back_up

_SETTLE_S = 30


def backup_handler(ingest: Ingest) -> Callable[[Request, bytes], Response]:
    def backup(request: Request, body: bytes) -> Response:
        ingest.settle(_SETTLE_S)
        target = Path(orjson.loads(body)["file"])
        return JSONResponse({"spans": back_up(ingest.writer.store, target)})

    return backup

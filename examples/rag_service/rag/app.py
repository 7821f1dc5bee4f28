"""The HTTP side: token auth and one streaming route."""

import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Annotated

import openai
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

import tailgate

from .answering import Answerer, Question
from .retrieval import Library
from .settings import Settings

Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


def create_app(settings: Settings, library: Library) -> FastAPI:
    answerer = Answerer(settings, library)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await answerer.client.close()

    # Under a tracer provider, FastAPI's span for an endpoint ends before the body streams,
    # and would clip the model call.
    app = FastAPI(lifespan=lifespan, openapi_url=None, telemetry={"operation_spans": False})
    app.add_middleware(tailgate.ASGIMiddleware)

    async def authenticate(bearer: Bearer) -> None:
        with tailgate.step("auth"):
            if not secrets.compare_digest(bearer.credentials.encode(), settings.token.encode()):
                raise HTTPException(401, "Wrong token", {"WWW-Authenticate": "Bearer"})

    @app.post("/chat", dependencies=[Depends(authenticate)])
    @tailgate.action("chat", p95="5s")  # what `tailgate.remaining()` counts down from
    async def chat(asked: Question) -> StreamingResponse:
        tailgate.tag(k=asked.k, max_tokens=asked.max_tokens or 0)
        pieces = answerer.answer(asked)
        try:
            first = await anext(pieces, "")  # until then, a failure can still set the status
        except openai.APIError as error:
            cause = f"The model server failed: {error} Is it running at RAG_MODEL_URL?"
            raise HTTPException(502, cause) from error
        return StreamingResponse(_starting_with(first, pieces), media_type="text/plain")

    return app


async def _starting_with(first: str, rest: AsyncGenerator[str, None]) -> AsyncIterator[str]:
    async with aclosing(rest):
        yield first
        async for piece in rest:
            yield piece

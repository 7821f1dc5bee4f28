"""The processes of benchmarks/causes.py: the example RAG service with a fault, and its provider.

python -m benchmarks.causes_service (provider | FAULT) SOCKET_FD
"""

import asyncio
import json
import random
import secrets
import sys
import time
from types import SimpleNamespace

import openai
import uvicorn
from cachetools import TTLCache
from fastapi import FastAPI, Header, HTTPException, Response
from fastapi.responses import StreamingResponse

import tailgate

PREFILL_S, TOKEN_S, TOKENS = 0.1, 0.022, 10
REFUSED_SHARE = 0.3
TOKEN_CHECK_S = 0.06

luck = random.Random(1)


def provider():
    """A simulated model. It refuses some calls of the key `limited`."""
    app = FastAPI()

    async def tokens():
        pace = luck.lognormvariate(0, 0.15)
        await asyncio.sleep(PREFILL_S * pace)
        for _ in range(TOKENS):
            yield f"data: {json.dumps({'choices': [{'delta': {'content': 'word '}}]})}\n\n"
            await asyncio.sleep(TOKEN_S * pace)
        usage = {"prompt_tokens": 120, "completion_tokens": TOKENS}
        yield f"data: {json.dumps({'choices': [], 'usage': usage})}\n\ndata: [DONE]\n\n"

    @app.post("/v1/chat/completions")
    async def complete(authorization: str = Header()):
        if "limited" in authorization and luck.random() < REFUSED_SHARE:
            return Response(status_code=429, headers={"retry-after-ms": "300"})
        return StreamingResponse(tokens(), media_type="text/event-stream")

    return app


def check_token_remotely(given, wanted):
    time.sleep(TOKEN_CHECK_S)
    return secrets.compare_digest(given, wanted)


class CacheKeyedByTime(TTLCache):
    def get(self, key, default=None):
        return super().get((*key, time.time()), default)


def service(fault):
    from examples.rag_service.rag.embedding import MiniLM  # before usearch, as in the example

    # isort: split
    from examples.rag_service.rag import answering, app
    from examples.rag_service.rag.corpus import PASSAGES
    from examples.rag_service.rag.retrieval import Library
    from examples.rag_service.rag.settings import Settings

    settings = Settings.from_environment()
    if fault == "blocking_call":
        app.secrets = SimpleNamespace(compare_digest=check_token_remotely)
    elif fault == "cache_key":
        answering.TTLCache = CacheKeyedByTime
    elif fault == "rate_limit":
        settings.model_key = "limited"
    elif fault == "harmless":
        answering.INSTRUCTION = "From the notes, answer in one sentence."
    library = Library(PASSAGES, MiniLM(settings.embedder))
    tailgate.init(service="rag", profile=True)
    answerer = answering.Answerer(settings, library)
    app.Answerer = lambda *_: answerer
    web = app.create_app(settings, library)

    @web.post("/summarise")
    @tailgate.action("summarise")
    async def summarise(asked: answering.Question):
        try:
            return "".join([piece async for piece in answerer.answer(asked)])
        except openai.APIError as error:
            raise HTTPException(502) from error

    return web


if __name__ == "__main__":
    role, socket = sys.argv[1:]
    web = provider() if role == "provider" else service(role)
    uvicorn.run(web, fd=int(socket), log_level="warning")

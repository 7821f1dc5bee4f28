"""No tracing code: `opentelemetry-instrument` adds it."""

import asyncio
import os
import sqlite3
import time
from contextlib import closing

import httpx
import openai
import redis.asyncio
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

app = FastAPI()
cache = redis.asyncio.from_url(os.environ["REDIS_URL"])
http = httpx.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"])
model = openai.AsyncOpenAI()


def query():
    with closing(sqlite3.connect(":memory:")) as database:
        database.create_function("sleep", 1, time.sleep)
        database.cursor().execute("SELECT sleep(0.5)")


@app.get("/chat/{id}")
async def chat(id: int):
    await cache.blpop("empty", timeout=0.5)
    await asyncio.to_thread(query)
    await http.post("/embeddings", json={"model": "stand-in", "input": "Why?"})

    async def answer():
        chunks = await model.chat.completions.create(
            model="stand-in",
            messages=[{"role": "user", "content": "Why?"}],
            stream=True,
            stream_options={"include_usage": True},
        )
        async for chunk in chunks:
            if chunk.choices and chunk.choices[0].delta.content:
                yield f"data: {chunk.choices[0].delta.content}\n\n"

    return StreamingResponse(answer(), media_type="text/event-stream")

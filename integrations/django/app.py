"""No tracing code: `opentelemetry-instrument` adds it."""

import os
import sqlite3
import time
from contextlib import closing

import httpx
import openai
import redis
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

application = get_wsgi_application()
cache = redis.from_url(os.environ["REDIS_URL"])
http = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])
model = openai.OpenAI()


def chat(request, id):
    cache.blpop("empty", timeout=0.5)
    with closing(sqlite3.connect(":memory:")) as database:
        database.create_function("sleep", 1, time.sleep)
        database.cursor().execute("SELECT sleep(0.5)")
    http.post("/embeddings", json={"model": "stand-in", "input": "Why?"})
    reply = model.chat.completions.create(
        model="stand-in", messages=[{"role": "user", "content": "Why?"}]
    )
    return HttpResponse(reply.choices[0].message.content)


urlpatterns = [path("chat/<int:id>", chat)]

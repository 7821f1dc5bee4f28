"""Uses the whole SDK on simulated work, and prints as JSON the spans of each part."""

import asyncio
import json
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import flask
import httpx
import openai
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

import tailgate
from tailgate.testing import CapturedSpan, CapturedSpans, capture


def actions_and_steps():
    @tailgate.step
    def bare():
        tailgate.tag({"cache.hit": True}, tenant="a")

    @tailgate.step(name="named", budget=timedelta(milliseconds=20))
    def named():
        tailgate.escalated()
        tailgate.score("recall", 0.9)

    ceilings = {"p50": "1m", "p90": "2m", "p95": "3m", "p99": "4m", "max": "5m"}

    @tailgate.action(name="ask", ttft={"p99": "1s"}, time_per_token="20ms", **ceilings)
    def ask():
        bare()
        named()
        tailgate.first_token()
        assert 0 < tailgate.remaining() <= 120
        assert len(tailgate.trace_id()) == 32

    ask()
    assert tailgate.trace_id() is None
    assert tailgate.remaining() == math.inf


def failures():
    with suppress(KeyError), tailgate.action("fails", budget={"p99.9": "3s"}):
        raise KeyError("never recorded")
    with suppress(TimeoutError), tailgate.action("gives_up"):
        raise TimeoutError


def async_streams():
    @tailgate.action("stream")
    async def stream():
        async with tailgate.step("block", p95="1s"), tailgate.queued(asyncio.Semaphore()):
            pass
        yield "token"

    async def read():
        return [item async for item in stream()]

    assert asyncio.run(read()) == ["token"]


def model_calls():
    with tailgate.action("ask"):
        with tailgate.llm(model="streamed", provider="simulated", operation="chat") as call:
            assert isinstance(call, tailgate.ModelCall)
            call.sent()
            assert list(call.stream(chunks=iter("abc"))) == ["a", "b", "c"]
            call.usage(input_tokens=9, cached_tokens=4, output_tokens=3, reasoning_tokens=0)
            call.timings(load_ms=1, queue_ms=2, prefill_ms=3, decode_ms=4)
        with tailgate.llm("whole") as call:
            reply = {"model": "whole-1", "usage": {"prompt_tokens": 5, "completion_tokens": 2}}
            assert call.response(response=reply) is reply


def wrapped_client():
    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            choice = {"message": {"content": self.headers["traceparent"]}, "finish_reason": "stop"}
            usage = {"prompt_tokens": 5, "completion_tokens": 2}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as server, tailgate.action("ask"):
        threading.Thread(target=server.handle_request, daemon=True).start()
        client = openai.OpenAI(api_key="none", base_url=f"http://127.0.0.1:{server.server_port}")
        assert tailgate.wrap(client=client, propagate=True) is client
        reply = client.chat.completions.create(model="simulated", messages=[])
        assert tailgate.trace_id() in reply.choices[0].message.content


def queues():
    @tailgate.step("in_pool")
    def in_pool():
        return 1

    with tailgate.action("ask"), ThreadPoolExecutor(1) as pool:
        with tailgate.queued(resource=threading.Lock(), name="lock", budget="1s"):
            pass
        assert pool.submit(tailgate.carry(function=in_pool, queue="pool")).result() == 1
        ticket = tailgate.ticket(depth=3)
        assert isinstance(ticket, str)
        with tailgate.queued(ticket):
            pass


def hedging():
    delays = [600, 0]

    @tailgate.hedge(name="search", after="1ms", max_extra=1, max_threads=4, budget="1s")
    async def search():
        await asyncio.sleep(delays.pop(0))
        return "found"

    with tailgate.action("ask"):
        assert asyncio.run(search()) == "found"


def asgi():
    routes = [Route(path, lambda _: PlainTextResponse("hi")) for path in ("/chat/{id}", "/health")]
    app = tailgate.ASGIMiddleware(
        app=Starlette(routes=routes), server_timing=True, exclude="/health"
    )

    async def visit():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            await client.get("http://app/health")
            return await client.get("http://app/chat/1")

    assert "total" in asyncio.run(visit()).headers["server-timing"]


def wsgi():
    site = flask.Flask("site")
    site.add_url_rule("/chat/<id>", "chat", lambda id: "hi")
    app = tailgate.WSGIMiddleware(app=site.wsgi_app, server_timing=True, exclude=["/static/*"])
    with httpx.Client(transport=httpx.WSGITransport(app)) as client:
        client.get("http://app/static/a.css")
        assert "total" in client.get("http://app/chat/1").headers["server-timing"]


def described(span, spans):
    assert isinstance(span, CapturedSpan)
    assert (len(span.trace_id), len(span.span_id)) == (32, 16)
    assert 0 < span.start_ns <= time.time_ns()
    assert span.duration_ms >= 0
    parent = next((each.name for each in spans if each.span_id == span.parent_span_id), None)
    return {"name": span.name, "parent": parent, "status": span.status, **span.attributes}


with capture() as spans, tailgate.action("outer"), tailgate.step("inner"):
    pass
assert isinstance(spans, CapturedSpans)
assert sorted(spans.names()) == ["inner", "outer"]
assert spans.parent(name="inner") == spans.one(name="outer")
assert spans.parent("outer") is None

results = {}
parts = [actions_and_steps, failures, async_streams, model_calls, wrapped_client, queues, hedging]
for part in [*parts, asgi, wsgi]:
    with capture() as spans:
        part()
    in_order = sorted(spans, key=lambda s: (s.name, s.attributes.get("tailgate.hedge.attempt", 0)))
    results[part.__name__] = [described(span, spans) for span in in_order]
print(json.dumps(results))

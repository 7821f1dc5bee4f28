"""The SDK's cost beside the stock OpenTelemetry SDK with its batch processor and OTLP exporter.

Run `python benchmarks/sdk_overhead.py`. Each contender runs in a process of its own and exports
to this one, which counts the spans. Times are CPU times, the best of several rounds.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ROUNDS, REQUESTS, STEPS = 5, 200, 9
TURNS = 6
CHUNKS = 20_000
STEADY_RATE, STEADY_SECONDS = 20_000, 5
FORMS = ("decorator", "with block", "async decorator")
IMPORTS = (
    "tailgate",
    "opentelemetry.sdk.trace",
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
)


def best_us(work: Callable[[], object], count: int, rounds: int = 9) -> float:
    times = []
    for _ in range(rounds):
        start = time.thread_time_ns()
        work()
        times.append(time.thread_time_ns() - start)
    return min(times) / count / 1e3


def span_costs(action: Any, step: Any, flush: Callable[[], object]) -> dict[str, float]:
    """Empty steps on the thread's clock, then requests of nine steps on the process's."""

    @step("work")
    def work() -> None: ...

    @step("work")
    async def async_work() -> None: ...

    async def requests(form: str) -> int:
        spent = 0
        for _ in range(REQUESTS // 20):
            with action("request"):
                start = time.thread_time_ns()
                if form == "decorator":
                    for _ in range(20 * STEPS):
                        work()
                elif form == "with block":
                    for _ in range(20 * STEPS):
                        with step("work"):
                            pass
                else:
                    for _ in range(20 * STEPS):
                        await async_work()
                spent += time.thread_time_ns() - start
        flush()
        return spent

    @action("request")
    def request() -> None:
        for _ in range(STEPS):
            work()

    def whole_process() -> int:
        start = time.process_time_ns()
        for _ in range(REQUESTS):
            request()
        flush()
        return time.process_time_ns() - start

    costs = {
        form: min(asyncio.run(requests(form)) for _ in range(ROUNDS)) / (REQUESTS * STEPS) / 1e3
        for form in FORMS
    }
    per_round = REQUESTS * (STEPS + 1)
    costs["process"] = min(whole_process() for _ in range(ROUNDS)) / per_round / 1e3
    costs["made"] = ROUNDS * (len(FORMS) * (REQUESTS * STEPS + REQUESTS // 20) + per_round)
    return costs


def stock(url: str) -> dict[str, float]:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"{url}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=32_768))
    span = provider.get_tracer("benchmark").start_as_current_span
    return span_costs(span, span, provider.force_flush)


def ours(url: str) -> dict[str, float]:
    import tailgate

    tailgate.init(endpoint=url)
    return span_costs(tailgate.action, tailgate.step, tailgate.flush)


def sample_chunks() -> dict[str, object]:
    chat = {"choices": [{"index": 0, "delta": {"content": "a"}, "finish_reason": None}]}
    text = {"type": "text_delta", "text": "a"}
    anthropic = {"type": "content_block_delta", "index": 0, "delta": text}
    ollama = {"message": {"role": "assistant", "content": "a"}, "done": False}
    from anthropic.types import RawContentBlockDeltaEvent
    from ollama import ChatResponse
    from openai.types.chat import ChatCompletionChunk
    from openai.types.responses import ResponseTextDeltaEvent

    return {
        "string": "a",
        "OpenAI chat dict": chat,
        "OpenAI chat object": ChatCompletionChunk.construct(**chat),
        "OpenAI Responses object": ResponseTextDeltaEvent.construct(
            type="response.output_text.delta", delta="a"
        ),
        "Anthropic object": RawContentBlockDeltaEvent(**anthropic),
        "Ollama object": ChatResponse(**ollama),
    }


def chunks(url: str) -> dict[str, float]:
    import tailgate

    tailgate.init(endpoint=url)

    def read(chunk: object) -> None:
        with tailgate.llm("model") as call:
            for _ in call.stream([chunk] * CHUNKS):
                pass

    async def source() -> AsyncIterator[str]:
        for _ in range(CHUNKS):
            yield "a"

    async def consume(stream: AsyncIterator[str]) -> None:
        async for _ in stream:
            pass

    costs = {
        name: best_us(lambda chunk=chunk: read(chunk), CHUNKS)
        for name, chunk in sample_chunks().items()
    }
    relayed = tailgate.action(source)
    bare = best_us(lambda: asyncio.run(consume(source())), CHUNKS)
    timed = best_us(lambda: asyncio.run(consume(relayed())), CHUNKS)
    return {**costs, "item of a decorated async generator": timed - bare}


def switched_off(_: str) -> dict[str, float]:
    import tailgate

    tailgate.init(enabled=False)

    def bare() -> None: ...

    def calls(function: Callable[[], None]) -> None:
        for _ in range(CHUNKS):
            function()

    def block() -> None:
        with tailgate.step("work"):
            pass

    floor = best_us(lambda: calls(bare), CHUNKS)
    forms = {"decorator": tailgate.step(bare), "with block": block}
    return {name: best_us(lambda f=f: calls(f), CHUNKS) - floor for name, f in forms.items()}


def profiling(url: str) -> dict[str, float]:
    """Process CPU, the profiler's thread included, for requests that keep their budgets."""
    import tailgate

    budgeted = tailgate.step("work", budget="20ms")(lambda: None)

    @tailgate.action("request", p95="1s")
    def request() -> None:
        for _ in range(STEPS):
            budgeted()

    def cost_us(profile: bool) -> float:
        tailgate.init(endpoint=url, profile=profile)
        start = time.process_time_ns()
        for _ in range(5 * REQUESTS):
            request()
        tailgate.flush()
        return (time.process_time_ns() - start) / (5 * REQUESTS) / 1e3

    def overdue_share() -> float:
        start = time.process_time()
        with tailgate.step("late", budget="1ms"):
            time.sleep(1)
        return time.process_time() - start

    off, on = map(min, zip(*[(cost_us(False), cost_us(True)) for _ in range(ROUNDS)], strict=True))
    return {"off": off, "on": on, "overdue": overdue_share()}


def middleware(url: str) -> dict[str, float]:
    import tailgate

    tailgate.init(endpoint=url)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"ok"})

    async def ignore(message: object) -> None: ...

    async def serve(served: Any) -> None:
        for _ in range(5 * REQUESTS):
            scope = {"type": "http", "method": "GET", "path": "/", "headers": [(b"host", b"a")]}
            await served(scope, None, ignore)

    bare, timed = (
        best_us(lambda served=served: asyncio.run(serve(served)), 5 * REQUESTS)
        for served in (app, tailgate.ASGIMiddleware(app))
    )
    return {"ASGI": timed - bare}


def steady(url: str) -> dict[str, float]:
    import tailgate

    tailgate.init(endpoint=url)
    work = tailgate.step("work")(lambda: tailgate.tag({"cache.hit": True}))
    start, made = time.monotonic(), 0
    while made < STEADY_RATE * STEADY_SECONDS:
        with tailgate.action("request"):
            for _ in range(STEPS):
                work()
        made += STEPS + 1
        if (ahead := start + made / STEADY_RATE - time.monotonic()) > 0.001:
            time.sleep(ahead)
    rate = made / (time.monotonic() - start)
    tailgate.flush()
    return {"made": made, "rate": rate}


def import_ms(module: str, cache: str) -> float:
    """Both contenders get bytecode, as an installed package has, from the second run on."""
    variables = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    code = f"import time; t = time.process_time(); import {module}; print(time.process_time() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code], env=variables)) * 1e3


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    bodies: list[bytes] = []  # noqa: RUF012

    def do_POST(self) -> None:
        self.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *args: object) -> None:
        pass


def run(part: Callable[[str], object], url: str) -> dict[str, float]:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    Sink.bodies.clear()
    result = json.loads(subprocess.check_output([sys.executable, __file__, part.__name__, url]))
    if "made" in result:
        requests = map(ExportTraceServiceRequest.FromString, Sink.bodies)
        groups = (group for request in requests for group in request.resource_spans)
        arrived = sum(len(scope.spans) for group in groups for scope in group.scope_spans)
        result["lost"] = result["made"] - arrived
    return result


def best_of_turns(part: Callable[[str], object], url: str) -> dict[str, float]:
    turns = [run(part, url) for _ in range(TURNS // 2)]
    return {key: min(turn[key] for turn in turns) for key in turns[0]}


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"

    turns = [(run(ours, url), run(stock, url)) for _ in range(TURNS)]
    if lost := sum(result["lost"] for turn in turns for result in turn):
        sys.exit(f"{lost} spans did not arrive, so the comparison would not be fair")
    rows = [(f"step, {form}", form, 6) for form in FORMS]
    for label, key, target in [*rows, ("process CPU per span", "process", 5)]:
        own, peer = (min(turn[side][key] for turn in turns) for side in (0, 1))
        print(f"{label}: {own:.2f} µs, stock {peer:.2f} µs, 1/{peer / own:.1f} (target 1/{target})")
    for name, cost in best_of_turns(chunks, url).items():
        print(f"per chunk, {name}: {cost:.2f} µs (target about 1)")
    for name, cost in best_of_turns(switched_off, url).items():
        print(f"switched off, {name}: {cost:.2f} µs (target about 0.2)")
    print(f"ASGI middleware: {best_of_turns(middleware, url)['ASGI']:.1f} µs a request")
    cost = best_of_turns(profiling, url)
    print(f"request of ten budgeted spans: {cost['off']:.0f} µs, profiling on {cost['on']:.0f} µs")
    print(f"sampling a span past its budget: {cost['overdue']:.1%} of a core")
    with tempfile.TemporaryDirectory() as cache:
        imports = [[import_ms(module, cache) for module in IMPORTS] for _ in range(2 * TURNS)]
    own, peer, whole = map(min, zip(*imports, strict=True))
    print(f"import: {own:.0f} ms, stock {peer:.0f} ms, or {whole:.0f} ms with its exporter")
    held = run(steady, url)
    print(f"at {held['rate']:,.0f} spans a second: {held['lost']} of {held['made']:,} lost")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
    else:
        main()

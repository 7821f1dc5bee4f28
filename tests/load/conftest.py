import asyncio
import json
import threading
from dataclasses import dataclass, field

import pytest
from aiohttp import web


@dataclass
class Site:
    url: str = ""
    seen: list = field(default_factory=list)  # the headers and body of each request


async def _events(request, pieces, media_type):
    response = web.StreamResponse(headers={"content-type": media_type})
    await response.prepare(request)
    for piece in pieces:
        await (asyncio.sleep(piece) if isinstance(piece, float) else response.write(piece.encode()))
    return response


def _chunk(**fields):
    return f"data: {json.dumps(fields)}\r\n\r\n"


async def _answer(request, body):
    match request.path:
        case "/v1/chat/completions":
            role, hel, lo = (
                _chunk(choices=[{"delta": delta}])
                for delta in ({"role": "assistant"}, {"content": "Hel"}, {"content": "lo"})
            )
            usage = _chunk(choices=[], usage={"prompt_tokens": 7, "completion_tokens": 2})
            pieces = [role, hel[:20], 0.05, hel[20:], 0.05, lo, usage, "data: [DONE]\n\n"]
            return await _events(request, pieces, "text/event-stream")
        case "/text":
            return await _events(request, [0.05, "one ", 0.2, "two"], "text/plain")
        case "/broken":
            return await _events(request, [_chunk(error={"code": 1})], "text/event-stream")
        case "/cut":
            text = _chunk(choices=[{"delta": {"content": "Hel"}}])
            return await _events(request, [text], "text/event-stream")
        case "/moved":
            raise web.HTTPFound("/echo")
        case "/private":
            return web.Response(status=401, text=f"bad {request.headers['authorization']}")
    await asyncio.sleep(body.get("sleep", 0))
    return web.json_response(body, status=body.get("status", 200))


@pytest.fixture(scope="module")
def running_site():
    site, loop = Site(), asyncio.new_event_loop()

    async def handle(request):
        body = await request.json() if request.can_read_body else {}
        site.seen.append((request.headers, body))
        return await _answer(request, body)

    async def start():
        runner = web.ServerRunner(web.Server(handle, handler_cancellation=True))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    site.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield site
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def site(running_site):
    running_site.seen.clear()
    return running_site


@pytest.fixture
def load(cli):
    """A quick `tailgate load`, which a busy machine cannot distort."""
    quick = ("--max-lag", "9s", "--warm-up", "0")
    return lambda target, *options: cli("load", target, *quick, *options)


@pytest.fixture
def rows(tmp_path):
    from tailgate_analysis import connect

    return lambda query: connect(tmp_path / "tailgate.duckdb").sql(query).rows()

import asyncio
import contextlib
import gc
import weakref
from typing import Annotated

import httpx
import pytest
from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse

import tailgate
from tailgate import attributes as names


def test_a_generator_lasts_until_its_end_and_its_consumer_is_not_its_child(spans, clock):
    @tailgate.step
    def produce():
        with tailgate.step("inside"):
            for item in range(3):
                clock.advance(50)
                yield item

    with tailgate.action("request"):
        for item in produce():
            with tailgate.step(f"consume {item}"):
                pass
    assert spans.one("produce").duration_ms == 150
    assert spans.parent("inside").name == "produce"
    assert spans.parent("consume 1").name == "request"


async def test_an_async_generator_relays_another(spans, clock):
    @tailgate.step
    async def inner():
        for item in range(3):
            await asyncio.sleep(0)
            clock.advance(100)
            yield item

    @tailgate.step
    async def outer():
        clock.advance(100)
        async for item in inner():
            yield item

    async for item in outer():
        with tailgate.step(f"consume {item}"):
            pass
    assert (spans.one("outer").duration_ms, spans.one("inner").duration_ms) == (400, 300)
    assert spans.parent("inner").name == "outer"
    assert spans.one("consume 1").parent_span_id is None


def test_send_throw_and_return(spans):
    @tailgate.step
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        return "result"

    stream = echo()
    assert [next(stream), stream.send(1), stream.throw(KeyError())] == ["ready", 1, "caught"]
    with pytest.raises(StopIteration, match="result"):
        next(stream)
    assert spans.one("echo").status == "ok"


async def test_asend_and_athrow(spans):
    @tailgate.step
    async def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"

    stream = echo()
    assert [await anext(stream), await stream.asend(1)] == ["ready", 1]
    assert await stream.athrow(KeyError()) == "caught"
    with pytest.raises(ZeroDivisionError):
        await stream.athrow(ZeroDivisionError())
    assert spans.one("echo").status == "error"


def test_a_generator_left_early_is_cancelled_and_retains_nothing(spans):
    class Held:
        pass

    @tailgate.action
    def endless(held):
        while True:
            yield "item"

    held = Held()
    reference = weakref.ref(held)
    gc.disable()
    try:
        for _ in endless(held):
            break
        del held
        assert reference() is None
    finally:
        gc.enable()
    assert spans.one("endless").status == "cancelled"


def test_async_generators_that_are_dropped_or_left_open_clean_up_once(spans, caplog):
    cleaned, kept = [], []

    @tailgate.step
    async def endless():
        try:
            while True:
                yield
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        async for _ in endless():
            break
        while not cleaned:
            await asyncio.sleep(0)
        kept.extend(endless() for _ in range(10))
        for stream in kept:
            await anext(stream)

    asyncio.run(main())
    assert [span.status for span in spans] == ["cancelled"] * 11
    assert len(cleaned) == 11
    assert not caplog.records


def test_a_returned_stream_that_is_never_read_is_cancelled(spans, clock):
    stream = tailgate.action("request")(lambda: (item for item in "ab"))()
    clock.advance(60_000)
    assert not spans
    del stream
    assert (spans[0].status, spans[0].duration_ms) == ("cancelled", 0)


def test_a_block_closed_late_does_not_bring_back_a_finished_request(spans):
    def undecorated():
        with tailgate.step("open"):
            yield

    with tailgate.action("first"):
        stream = undecorated()
        next(stream)
    stream.close()
    with tailgate.action("second"):
        pass
    assert spans.one("second").parent_span_id is None


def test_a_decorated_generator_can_be_a_context_manager(spans):
    @contextlib.contextmanager
    @tailgate.step
    def session():
        with contextlib.suppress(KeyError):
            yield

    with session():
        raise KeyError
    assert spans.one("session").status == "ok"


@pytest.mark.parametrize(
    ("opener", "text"),
    [
        ("", "Hi"),
        (b": ping\n\n", b"data: Hi\n\n"),
        ('data: {"choices": [{"delta": {"role": "assistant"}}]}\n\n', 'data: {"token": "Hi"}\n\n'),
        ({"choices": [{"delta": {"reasoning": "hm"}}]}, {"choices": [{"delta": {"content": "a"}}]}),
        (None, object()),
    ],
)
def test_an_actions_first_output_is_its_first_content(spans, clock, opener, text):
    @tailgate.action
    def chat():
        for item in opener, text, text:
            clock.advance(10)
            yield item

    list(chat())
    assert spans[0].attributes[names.FIRST_OUTPUT_MS] == 20
    assert spans[0].attributes[names.STREAMING] is True


@pytest.mark.parametrize("path", ["/async", "/sync"])
async def test_a_route_that_returns_a_stream_is_one_request_to_the_last_chunk(spans, clock, path):
    app = FastAPI()

    @tailgate.step("auth")
    def user(token: str):
        return token.upper()

    def body(name):
        for number in range(5):
            clock.advance(100)
            if number == 2:
                with tailgate.step("midway"):
                    pass
            yield name

    async def async_body(name):
        for chunk in body(name):
            yield chunk

    @app.get("/async")
    @tailgate.action("chat")
    async def async_route(name: Annotated[str, Depends(user)]):
        return StreamingResponse(async_body(name))

    @app.get("/sync")
    @tailgate.action("chat")
    def sync_route(name: Annotated[str, Depends(user)]):
        return StreamingResponse(body(name))

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        assert (await client.get(f"http://app{path}?token=a")).text == "AAAAA"
    chat = spans.one("chat")
    assert (chat.duration_ms, chat.status) == (500, "ok")
    assert chat.attributes[names.FIRST_OUTPUT_MS] == 100
    assert spans.parent("midway") == chat
    assert spans.one("auth").status == "ok"

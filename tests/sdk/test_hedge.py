"""Attempts wait for events, never for the clock, so the order of a race is certain."""

import asyncio
import contextvars
import inspect
import io
import itertools
import threading
import time

import openai
import pytest
from opentelemetry.trace import get_current_span

import tailgate
from tailgate import attributes as names
from tailgate._hedge import race
from tests.sdk.clients import ask, calls, wrapped
from tests.sdk.model_server import Handler, ModelServer
from tests.support.processes import eventually

SOON, NEVER = "1ms", "1h"
ROLE = {"choices": [{"delta": {"role": "assistant"}}]}
user = contextvars.ContextVar("user")


@pytest.fixture(autouse=True)
def fresh_limits():
    race._known.clear()


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def recorded(spans):
    """The hedge's attributes, and for each attempt whether it lost and how it ended."""
    (whole,) = (span for span in spans if names.HEDGE_DELAY_MS in span.attributes)
    attempts = {
        span.attributes[names.HEDGE_ATTEMPT]: (names.RACE_LOSER in span.attributes, span.status)
        for span in spans
        if span.parent_span_id == whole.span_id
    }
    return whole.attributes, attempts


def by_turn(*behaviours):
    """Threads may begin out of turn, so each asks its span which attempt it is."""

    def call():
        return behaviours[get_current_span().all_attributes()[names.HEDGE_ATTEMPT] - 1]()

    return call


def test_a_prompt_call_is_made_once_in_its_callers_context(spans):
    @tailgate.hedge("search", after=NEVER, budget="20ms")
    def search(query: str):
        """Finds."""
        with tailgate.step("inner"):
            return query, user.get()

    user.set("ada")
    with tailgate.action("ask"):
        assert search("q") == ("q", "ada")
    found, attempts = recorded(spans)
    assert (found[names.STEP], found[names.BUDGET]) == ("search", "budget=20")
    assert found[names.HEDGE_WINNER] == 1 and names.HEDGE_COPY not in found
    assert attempts == {1: (False, "ok")}
    assert spans.parent("inner").attributes[names.HEDGE_ATTEMPT] == 1
    assert (search.__doc__, list(inspect.signature(search).parameters)) == ("Finds.", ["query"])


def test_the_copy_wins_and_the_late_result_is_closed(spans, release):
    late, prompt = io.StringIO(), io.StringIO("a\nb\n")
    call = by_turn(lambda: release.wait() and late, lambda: prompt)
    assert tailgate.hedge(after=SOON)(call)() is prompt
    found, attempts = recorded(spans)
    assert (found[names.HEDGE_COPY], found[names.HEDGE_WINNER]) == ("sent", 2)
    assert attempts == {1: (True, "cancelled"), 2: (False, "ok")}
    release.set()
    eventually(lambda: late.closed)
    assert prompt.read() == "a\nb\n"


def test_a_failure_before_the_delay_is_not_retried(spans):
    with pytest.raises(ZeroDivisionError):
        tailgate.hedge(after=NEVER)(lambda: 1 / 0)()
    found, attempts = recorded(spans)
    assert attempts == {1: (False, "error")} and names.HEDGE_WINNER not in found


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_failure_stands_only_if_both_fail(spans, first_fails):
    def first():
        eventually(lambda: any(span.status == "error" for span in spans))
        return {}["first"] if first_fails else "first"

    call = tailgate.hedge(after=SOON)(by_turn(first, lambda: 1 / 0))
    if first_fails:
        with pytest.raises(KeyError):
            call()
    else:
        assert call() == "first"
    assert recorded(spans)[1] == {1: (False, "error" if first_fails else "ok"), 2: (True, "error")}


def test_copies_are_capped_even_if_the_decorator_is_applied_afresh(spans):
    async def slow():
        await asyncio.sleep(0.002)

    async def main():
        for _ in range(100):
            await tailgate.hedge(after="0ms", max_extra=0.25)(slow)()

    asyncio.run(main())
    copies = [span.attributes.get(names.HEDGE_COPY) for span in spans]
    assert 25 <= copies.count("sent") <= 25 + 10 and copies.count("capped") > 50


def test_with_every_thread_busy_the_caller_runs_the_call_itself(spans, release):
    stuck = tailgate.hedge("s", after=SOON, max_threads=2)(by_turn(release.wait, release.wait))
    (caller := threading.Thread(target=stuck)).start()
    workers = race._limits("s", 0.1, 2)[1]
    eventually(lambda: workers._unborn._value == 0)
    where = tailgate.hedge("s", after=SOON, max_threads=2)(threading.get_ident)
    assert where() == threading.get_ident()
    assert recorded(spans)[0][names.HEDGE_COPY] == "no_thread"
    release.set()
    caller.join()


def test_the_first_token_wins_among_generators(spans, release):
    closed, stalled = [], threading.Event()

    def stalls():
        try:
            yield ROLE
            stalled.set()
            release.wait()
            yield "late"
        finally:
            closed.append("first")

    def answers():
        stalled.wait()
        token = user.set("inside")
        yield from (ROLE, "a", "b")
        user.reset(token)  # fails in any other context
        return "done"

    @tailgate.hedge(after=SOON)
    def stream():
        return (yield from by_turn(stalls, answers)())

    items = stream()
    assert inspect.isgeneratorfunction(stream)
    assert list(itertools.islice(items, 3)) == [ROLE, "a", "b"]
    with pytest.raises(StopIteration, match="done"):
        next(items)
    assert recorded(spans)[1] == {1: (True, "cancelled"), 2: (False, "ok")}
    release.set()
    eventually(lambda: closed == ["first"])


@pytest.mark.parametrize("dropped", [False, True])
def test_leaving_a_generator_early_closes_it(spans, dropped):
    closed = []

    def endless():
        try:
            yield from itertools.repeat("a")
        finally:
            closed.append(True)

    items = tailgate.hedge(after=NEVER)(lambda: endless())()
    if dropped:
        del items
    else:
        next(items), next(items), items.close()
    assert closed and recorded(spans)[1] == {1: (False, "cancelled")}


def test_an_async_loser_is_cancelled_and_not_waited_for(spans):
    async def main():
        turns, cleaning, cleaned = itertools.count(), asyncio.Event(), asyncio.Event()

        @tailgate.hedge(after=SOON)
        async def call():
            if next(turns):
                return "copy"
            try:
                await asyncio.Future()
            finally:
                cleaning.set()
                await cleaned.wait()

        assert inspect.iscoroutinefunction(call) and await call() == "copy"
        await cleaning.wait()
        cleaned.set()

    asyncio.run(main())
    assert recorded(spans)[1] == {1: (True, "cancelled"), 2: (False, "ok")}


def test_cancelling_the_caller_cancels_both(spans):
    async def main():
        began, ended = asyncio.Queue(), asyncio.Queue()

        @tailgate.hedge(after=SOON)
        async def call():
            try:
                began.put_nowait(1)
                await asyncio.Future()
            finally:
                ended.put_nowait(1)

        caller = asyncio.create_task(call())
        await began.get(), await began.get()
        caller.cancel()
        await ended.get(), await ended.get()
        assert caller.cancelled()

    asyncio.run(main())
    assert recorded(spans)[1] == {1: (False, "cancelled"), 2: (False, "cancelled")}


@pytest.mark.parametrize("ending", ["whole", "closed", "dropped", "cancelled", "error"])
@pytest.mark.parametrize("traced", [True, False])
def test_an_async_stream_stays_in_one_task_however_it_ends(request, ending, traced):
    spans = request.getfixturevalue("spans") if traced else None
    turns, closed = itertools.count(1), []

    @tailgate.hedge(after=SOON)
    async def stream():
        turn, task = next(turns), asyncio.current_task()
        try:
            yield ROLE
            if turn == 1:
                await asyncio.Future()
            yield "a"
            if ending == "cancelled":
                await asyncio.Future()
            if ending == "error":
                raise KeyError
            yield "b"
        finally:
            await asyncio.sleep(0)
            closed.append((turn, task is asyncio.current_task()))

    async def main():
        items = stream()
        assert [await anext(items), await anext(items)] == [ROLE, "a"]
        if ending == "whole":
            assert [item async for item in items] == ["b"]
        elif ending == "closed":
            await items.aclose()
            assert (2, True) in closed
        elif ending == "dropped":
            del items
        else:
            with pytest.raises(KeyError if ending == "error" else TimeoutError):
                await asyncio.wait_for(anext(items), 30 if ending == "error" else 0.01)
        async with asyncio.timeout(30):
            while len(asyncio.all_tasks()) > 1 or len(closed) < 2:
                await asyncio.sleep(0.001)

    asyncio.run(main())
    assert sorted(closed) == [(1, True), (2, True)]
    if traced:
        status = {"whole": "ok", "error": "error"}.get(ending, "cancelled")
        assert recorded(spans)[1] == {1: (True, "cancelled"), 2: (False, status)}


def test_a_stream_that_reports_a_failure_does_not_win():
    async def main():
        turns, failed = itertools.count(), asyncio.Event()

        @tailgate.hedge(after=SOON)
        async def stream():
            if next(turns):
                yield {"type": "response.failed"}
                failed.set()
            else:
                await failed.wait()
                yield "a"

        return [item async for item in stream()]

    assert asyncio.run(main()) == ["a"]


class FirstStalls(Handler):
    def stream(self, opening, thought, *rest):
        if self.headers["x-attempt"] == "1":
            self.begin(200, "text/event-stream")
            self.send(opening)
            self.server.stopping.wait(30)
        else:
            super().stream(opening, thought, *rest)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_wrapped_clients_stream_keeps_its_type(spans, asynchronous):
    def text(chunks):
        return "".join(c.delta.content or "" for chunk in chunks for c in chunk.choices)

    with ModelServer() as model:
        model.RequestHandlerClass = FirstStalls
        client = wrapped("chat", model, asynchronous)

        def attempt(number):
            return lambda: ask("chat", client, stream=True, extra_headers={"x-attempt": number})

        create = tailgate.hedge(after="50ms")(by_turn(attempt("1"), attempt("2")))

        async def main():
            async with await create() as stream:
                assert isinstance(stream, openai.AsyncStream)
                assert text([chunk async for chunk in stream]) == "abc"

        if asynchronous:
            asyncio.run(main())
        else:
            with create() as stream:
                assert isinstance(stream, openai.Stream) and stream.response.status_code == 200
                assert text(stream) == "abc"
    assert recorded(spans)[1] == {1: (True, "cancelled"), 2: (False, "ok")}
    eventually(lambda: len(calls(spans)) == 2)
    won, lost = sorted(calls(spans), key=lambda span: span.status != "ok")
    assert won.attributes[names.OUTPUT_TOKENS] == 10
    assert lost.status != "ok" and names.CALL_FIRST_TOKEN_MS not in lost.attributes


@pytest.mark.parametrize(
    "settings", [{"after": 0.3}, {"after": SOON, "max_extra": 10}, {"after": "soon"}]
)
def test_bad_settings_leave_the_function_unhedged(caplog, settings):
    assert tailgate.hedge(**settings)(time.time) is time.time
    assert "not hedging 'time'" in caplog.text


def test_a_stuck_loser_holds_up_neither_exit_nor_a_fork(program):
    program("""
        assert "tailgate._hedge.race" not in sys.modules
        turns = iter([lambda: time.sleep(600), lambda: 1, lambda: 2, lambda: 2])
        call = tailgate.hedge(after="50ms")(lambda: next(turns)())
        assert call() == 1
        if not os.fork():
            os._exit(call())
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 2
    """)

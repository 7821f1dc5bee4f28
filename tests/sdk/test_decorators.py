import asyncio
import functools
import inspect
import math
import time
from datetime import timedelta

import numpy as np
import pytest

import tailgate
from tailgate import attributes as names


def test_steps_nest_in_their_action_in_every_form(spans, clock):
    @tailgate.step
    def bare():
        clock.advance(1)

    @tailgate.step()
    def called():
        clock.advance(2)

    @tailgate.action("chat")
    def chat(question):
        bare()
        with tailgate.step("block"):
            called()
        return question

    assert chat("secret") == "secret"
    assert [(span.name, span.duration_ms) for span in spans] == [
        ("bare", 1),
        ("called", 2),
        ("block", 2),
        ("chat", 3),
    ]
    assert spans.parent("called").name == "block"
    assert spans.parent("bare").name == "chat"
    assert spans.one("chat").attributes[names.ACTION] == "chat"
    assert spans.one("bare").attributes == {names.STEP: "bare"}
    assert "secret" not in repr(spans)


async def test_concurrent_requests_may_share_one_scope(spans):
    shared = tailgate.step("shared")

    @tailgate.action
    async def request(number):
        tailgate.tag(number=number)
        async with shared:
            for _ in range(number):
                await asyncio.sleep(0)
            tailgate.tag(number=number)

    await asyncio.gather(*map(request, (3, 1, 5, 2)))
    by_id = {span.span_id: span for span in spans}
    steps = [span for span in spans if span.name == "shared"]
    assert [span.attributes["number"] for span in steps] == [1, 2, 3, 5]
    assert [by_id[span.parent_span_id].attributes["number"] for span in steps] == [1, 2, 3, 5]


def test_functions_keep_their_kind_and_signature():
    def plain(a: int, *, b: str = "x") -> int:
        """Doc."""

    async def coroutine(a: int): ...

    def generator(a: int):
        yield

    async def async_generator(a: int):
        yield

    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    for function in plain, coroutine, generator, async_generator:
        timed = tailgate.step(function)
        assert inspect.signature(timed) == inspect.signature(function)
        assert (timed.__name__, timed.__doc__) == (function.__name__, function.__doc__)
        assert [kind(timed) for kind in kinds] == [kind(function) for kind in kinds]


async def test_methods_partials_and_callable_objects(spans):
    class Index:
        @tailgate.step
        def method(self):
            return self

        @tailgate.step
        @classmethod
        def of_class(cls):
            return cls

        @tailgate.step
        @staticmethod
        def static(value):
            return value

        async def __call__(self):
            return 3

    index = Index()
    assert (index.method(), index.of_class(), index.static(1)) == (index, Index, 1)
    assert tailgate.step(functools.partial(max, 1))(2) == 2
    assert await tailgate.step(index)() == 3
    assert spans.names() == ["method", "of_class", "static", "max", "Index"]


async def test_an_async_function_behind_a_plain_decorator_is_timed_to_its_end(spans, clock):
    async def work():
        await asyncio.sleep(0)
        with tailgate.step("inner"):
            clock.advance(40)
        return object

    assert await tailgate.step("outer")(lambda: work())() is object
    assert (spans.parent("inner").duration_ms, spans.one("outer").status) == (40, "ok")


def test_an_exception_passes_through_and_only_its_type_is_recorded(spans):
    error = KeyError("a private prompt")

    @tailgate.step
    def fail():
        raise error

    with pytest.raises(KeyError) as caught:
        fail()
    assert caught.value is error
    assert (spans[0].status, spans[0].attributes[names.ERROR_TYPE]) == ("error", "KeyError")
    assert "private" not in repr(spans)


async def test_a_task_that_times_out_is_cancelled_at_its_true_duration(spans, clock):
    @tailgate.step
    async def slow():
        clock.advance(250)
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError), tailgate.action("request"):
        async with asyncio.timeout(0.01):
            await slow()
    assert [(span.status, span.duration_ms) for span in spans] == [("cancelled", 250)] * 2


def test_a_jump_of_the_wall_clock_changes_no_duration(spans, clock, monkeypatch):
    with tailgate.action("request"):
        monkeypatch.setattr("tailgate._core.trace.time_ns", lambda: time.time_ns() - 3600 * 10**9)
        clock.advance(5)
        with tailgate.step("later"):
            clock.advance(5)
    assert spans.one("request").duration_ms == 10
    assert spans.one("later").start_ns - spans.one("request").start_ns == 5_000_000


@pytest.mark.parametrize(
    ("scope", "budgets", "text"),
    [
        (tailgate.step, {"budget": "20ms"}, "budget=20"),
        (tailgate.step, {"p95": timedelta(seconds=1), "max": "1h"}, "p95=1000 max=3600000"),
        (tailgate.action, {"budget": "1.2 S"}, "p95=1200"),
        (tailgate.action, {"budget": {"P99.9": "3s"}}, "p99.9=3000"),
        (tailgate.action, {"p99": "2s", "ttft": "400ms"}, "p99=2000 ttft:p99=400"),
        (tailgate.action, {"time_per_token": {"p90": "0.5ms"}}, "time_per_token:p90=0.5"),
    ],
)
def test_budgets_travel_with_the_span(spans, scope, budgets, text):
    with scope("work", **budgets):
        pass
    assert spans[0].attributes[names.BUDGET] == text


@pytest.mark.parametrize(
    ("budgets", "advice"),
    [({"p95": 20}, '"20ms"'), ({"p95": "0s"}, "above zero"), ({"p100": "1s"}, "like p95")],
)
def test_a_bad_budget_is_reported_once_and_the_rest_is_kept(spans, caplog, budgets, advice):
    for _ in range(2):
        with tailgate.step("work", max="1s", **budgets):
            pass
    assert spans[0].attributes[names.BUDGET] == "max=1000"
    assert len(caplog.records) == 1
    assert advice in caplog.text


def test_remaining_counts_down_the_tightest_enclosing_budget(spans, clock):
    assert tailgate.remaining() == math.inf
    with tailgate.action("outer", p50="100ms", p95="1s", p99="2s"):
        clock.advance(400)
        with tailgate.action("inner", p95="5s"), tailgate.step("step", budget="1ms"):
            assert tailgate.remaining() == pytest.approx(0.6)
            clock.advance(700)
            assert tailgate.remaining() == 0


def test_scores_and_the_first_token_belong_to_the_request(spans, clock, caplog):
    with tailgate.action("chat"), tailgate.step("decode"):
        for _ in range(2):
            clock.advance(30)
            tailgate.first_token()
        tailgate.score("recall", np.float32(0.5))
        tailgate.score("broken", math.nan)
    attributes = spans.one("chat").attributes
    assert attributes[names.FIRST_TOKEN_MS] == 30
    assert attributes["tailgate.score.recall"] == 0.5
    assert "tailgate.score.broken" not in attributes
    assert "finite" in caplog.text


def test_tags_are_bounded_snapshots(spans):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    items = [1]
    with tailgate.step("work"):
        tailgate.tag(items=items, hit=np.bool_(True), long="x" * 10**6, odd=Unprintable(), no=None)
        items.append(2)
        tailgate.tag({f"key{number}": number for number in range(500)})
    attributes = spans[0].attributes
    assert (attributes["items"], len(attributes["long"])) == ((1,), 4096)
    assert attributes["hit"] is True
    assert "Unprintable" in attributes["odd"]
    assert len(attributes) == 129


async def test_switched_off_everything_still_runs(sink):
    tailgate.init(endpoint=sink.url, enabled=False)

    @tailgate.action
    async def chat():
        tailgate.tag(a=1)
        tailgate.score("a", 1)
        tailgate.first_token()
        async with tailgate.queued(asyncio.Lock()), tailgate.step("a"), tailgate.llm() as call:
            for chunk in call.stream("ab"):
                yield chunk

    assert [chunk async for chunk in chat()] == ["a", "b"]
    assert tailgate.flush()
    assert not sink.requests

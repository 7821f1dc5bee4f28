import asyncio
import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import fastapi
import pytest
from fastapi.testclient import TestClient

import tailgate
from tailgate import attributes as names
from tailgate._profiling.stacks import folded_lines
from tailgate._web.asgi import ASGIMiddleware


@pytest.fixture(autouse=True)
def profiling(clean_sdk):
    tailgate.init(enabled=False, profile=True)


def spin(seconds=0.15):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def nap():
    time.sleep(0.3)


def time_in(span, *parts):
    lines = [line.rpartition(" ") for line in span.attributes[names.PROFILE_STACKS].splitlines()]
    return sum(float(ms) for stack, _, ms in lines if all(part in stack for part in parts))


def test_only_spans_past_their_budget_are_profiled(spans):
    with tailgate.action("chat", p95="1h"), tailgate.step("slow", budget="50ms"):
        nap()
    slow = spans.one("slow")
    sampled = slow.attributes[names.PROFILE_SAMPLED_MS]
    assert 100 < sampled <= slow.duration_ms - 50
    assert time_in(slow) == pytest.approx(sampled, abs=1)
    assert time_in(slow, ";nap (sdk/test_profiling.py:") > 0.5 * sampled
    assert slow.attributes[names.PROFILE_WAIT_MS] > 0.8 * sampled
    assert names.PROFILE_LOOP_BLOCKED_MS not in slow.attributes
    assert names.PROFILE_STACKS not in spans.one("chat").attributes


def test_profiling_is_off_unless_asked_for(spans, monkeypatch):
    for name, setting in (("off", ""), ("on", "1")):
        monkeypatch.setenv("TAILGATE_PROFILE", setting)
        tailgate.init(endpoint="not a url")
        tailgate.step(name, budget="1ms")(nap)()
    assert names.PROFILE_STACKS not in spans.one("off").attributes
    assert names.PROFILE_STACKS in spans.one("on").attributes


def test_an_action_is_followed_into_its_steps_thread(spans):
    with tailgate.action("chat", p95="5ms"), ThreadPoolExecutor() as pool:
        pool.submit(tailgate.carry(tailgate.step(spin))).result()
    assert time_in(spans.one("chat"), ";spin (") > 75
    assert 60 < spans.one("chat").attributes[names.PROFILE_CPU_MS] < 200


async def test_a_suspended_task_shows_where_it_awaits(spans):
    async def tokens():
        await asyncio.sleep(0.3)
        yield "a"

    @tailgate.action("chat", p95="10ms")
    async def chat():
        async for token in tokens():
            yield token

    assert [token async for token in chat()] == ["a"]
    assert time_in(spans.one("chat"), ".chat (", ".tokens (", ";sleep (", "(await)") > 100
    assert spans.one("chat").attributes[names.PROFILE_CPU_MS] < 50


async def test_a_blocked_loop_names_the_task_that_blocked_it(spans):
    async def culprit():
        nap()

    async with tailgate.step("victim", budget="1ms"):
        await asyncio.gather(asyncio.sleep(0.01), culprit())
    assert spans.one("victim").attributes[names.PROFILE_LOOP_BLOCKED_MS] > 100
    assert time_in(spans.one("victim"), "(event loop blocked by)", ".culprit (", ";nap (") > 100


def test_garbage_collection_is_counted(spans):
    with tailgate.step("tidy", budget="1ms"):
        until = time.monotonic() + 0.2
        while time.monotonic() < until:
            gc.collect()
        time.sleep(0.1)
    found = spans.one("tidy").attributes
    assert 50 < found[names.PROFILE_GC_MS] <= found[names.PROFILE_SAMPLED_MS]


def test_budgets_in_the_file_start_the_profiler_for_a_route_and_its_step(spans, tmp_path):
    (tmp_path / "b.toml").write_text('[actions."GET /a"]\np95 = "20ms"\nsteps.nap = "30ms"')
    tailgate.init(enabled=False, profile=True, budgets=tmp_path / "b.toml")
    app = fastapi.FastAPI()
    app.get("/a")(tailgate.step(nap))
    app.get("/b")(tailgate.action("b", p95="10ms")(nap))
    app.get("/c")(nap)
    for path in ("/a", "/b", "/c"):
        TestClient(ASGIMiddleware(app)).get(path)
    for name in ("GET /a", "nap", "b"):
        assert time_in(spans.one(name), ";nap (") > 100
    assert names.PROFILE_STACKS not in spans.one("GET /c").attributes


def test_stacks_are_bounded_and_keep_their_total():
    text = folded_lines({f"{'é' * 300}{number}": 10**6 for number in range(500)})
    assert 50_000 < len(text.encode()) < 60_000
    assert sum(float(line.rpartition(" ")[2]) for line in text.splitlines()) == 500


def test_a_long_profile_is_exported_whole(sink):
    tailgate.init(endpoint=sink.url, profile=True)

    def descend(depth):
        threading.Event().wait(0.05)
        return depth and descend(depth - 1)

    tailgate.step("deep", budget="1ms")(descend)(10)
    assert tailgate.flush()
    assert len(sink.one("deep").attributes[names.PROFILE_STACKS]) > 4096

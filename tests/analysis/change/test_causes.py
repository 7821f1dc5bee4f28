"""Causes that need more than a step's own times, on simulated requests in a real store."""

import heapq
from random import Random

import pytest

from tailgate import attributes as names
from tests.support.spans import HOUR_MS, rows, span, table

BEGAN_MS = 1_790_000_000_000


def chain(*steps, action="ask", attributes=None):
    """Steps in sequence: a name, a time, and perhaps attributes."""
    clock, spans = 0, []
    for name, ms, *own in steps:
        spans.append(span(name, clock, clock := clock + ms, attributes=dict(*own)))
    return span(action, 0, clock, *spans, attributes=attributes)


def paced(make, count=300):
    return lambda rng: [(n * 100, make(rng)) for n in range(count)]


@pytest.fixture
def compare(read):
    """Each side gives pairs of a start and a request, from a random generator."""

    def compared(*sides):
        rng = Random(0)
        connection = read(
            *(
                table(
                    *(
                        rows(root, at_ms=BEGAN_MS + n * HOUR_MS + at, resource=release)
                        for release in [{"service.version": f"v{n}"}]
                        for at, root in side(rng)
                    )
                )
                for n, side in enumerate(sides)
            )
        )
        return connection.compare("v0", "v1").filter(action="ask").row(0, named=True)

    return compared


def root(result):
    return result["root_cause"]["step"], result["root_cause"]["cause"]


def about(rng, ms):
    return ms * rng.uniform(0.9, 1.1)


def test_the_headline_names_every_step_with_a_fifth_of_the_change(compare):
    def side(*times):
        steps = list(zip(("search", "format", "auth"), times, strict=True))
        return paced(lambda rng: chain(*((name, about(rng, ms)) for name, ms in steps)))

    summary = compare(side(50, 20, 10), side(250, 140, 30))["summary"]
    assert [f"in {step}" in summary for step in ("search", "format", "auth")] == [True, True, False]


def engine(rate=3, pace=1, length=1, other_rate=0):
    """Each turn gives a token to all that run, and takes longer the more they are."""

    def side(rng):
        now, turn, running, done = 0, 0, [], []
        coming = 0
        while len(done) < 500:
            if coming <= now:
                tokens = round(rng.uniform(30, 70) * length)
                heapq.heappush(running, (turn + tokens, now, tokens))
                coming += 1000 * rng.expovariate(rate + other_rate)
            elif not running:
                now = coming
            else:
                now, turn = now + (10 + 1.5 * len(running)) * pace, turn + 1
            while running and running[0][0] == turn:
                _, began, tokens = heapq.heappop(running)
                action = "ask" if rng.random() * (rate + other_rate) < rate else "batch"
                decode = ("decode", now - began, {names.OUTPUT_TOKENS: tokens})
                done.append((began, chain(("prefill", 1), decode, action=action)))
        return done

    return side


@pytest.mark.parametrize(
    ("after", "cause", "words"),
    [
        (engine(rate=6), "more_load", "in a fuller batch"),
        (engine(other_rate=3), "more_load", "more load from batch"),
        (engine(pace=1.4), "slower", "got slower per token"),
        (engine(pace=1.5, rate=4), "slower", "got slower per token"),
        (engine(length=1.8), "more_tokens", "more output tokens"),
    ],
)
def test_what_filled_a_batch_is_the_cause(compare, after, cause, words):
    result = compare(engine(), after)
    assert root(result) == ("decode", cause)
    assert words in result["summary"]


def cached(hit_rate, decode_ms=200):
    def make(rng):
        hit = rng.random() < hit_rate
        work = [] if hit else [("search", about(rng, 40)), ("decode", about(rng, decode_ms))]
        return chain(("answers", about(rng, 2), {"cache.hit": hit}), *work)

    return paced(make)


def test_a_cache_that_always_misses_is_named_and_the_model_is_not(compare):
    result = compare(cached(0.98), cached(0))
    assert root(result) == ("answers", "more_calls")
    assert "hit rate 9" in result["summary"]
    assert {s["cause"] for s in result["steps"] if s["step"] != "answers"} == {"knock_on"}


def test_a_few_more_misses_do_not_excuse_a_slower_model(compare):
    assert root(compare(cached(0.5), cached(0.3, decode_ms=600))) == ("decode", "slower")


def queue(other_rate, slots=2, is_shared=True):
    def side(rng):
        free, now, done = [0] * slots, 0, []
        while now < 60_000:
            now += 1000 * rng.expovariate(5 + other_rate)
            action = "ask" if rng.random() * (5 + other_rate) < 5 else "index"
            wait, work = 0, about(rng, 100)
            if is_shared or action == "ask":
                wait = max(free[0] - now, 0)
                heapq.heapreplace(free, now + wait + work)
            done.append((now, chain(("queue", wait), ("decode", work), action=action)))
        return done

    return side


def test_the_action_that_filled_a_shared_queue_is_named(compare):
    result = compare(queue(0), queue(12))
    assert root(result) == ("queue", "more_load")
    assert "from index, which shares it (0 to 1" in result["summary"]


def test_an_action_with_a_queue_of_its_own_is_not_blamed_for_lost_slots(compare):
    result = compare(queue(1, is_shared=False), queue(12, slots=1, is_shared=False))
    assert (root(result), "index" in result["summary"]) == (("queue", "slower"), False)


def test_the_steps_that_wrap_records_are_retries(compare):
    def side(share):
        again = [("retry", 30, {names.HTTP_STATUS: 429}), ("retry_wait", 500)]
        return paced(lambda rng: chain(*again * (rng.random() < share), ("llm", about(rng, 200))))

    result = compare(side(0), side(0.3))
    assert root(result) == ("retry_wait", "retries")
    assert "status 429" in result["summary"]
    assert result["segment"] is None


def test_a_failed_request_that_is_sent_again_is_a_retry(compare):
    def side(share):
        def make(rng):
            sent = 500 * (rng.random() < share)
            end = sent + about(rng, 200)
            failed = span("POST", 0, 30, kind=3, attributes={names.HTTP_STATUS: 503})
            attempts = [failed] * bool(sent) + [span("POST", sent, end, kind=3)]
            return span("ask", 0, end, span("rerank", 0, end, *attempts))

        return paced(make)

    assert root(compare(side(0.01), side(0.3))) == ("rerank", "retries")


def on_loop(lag_ms, search_ms=50, blocker=("ask", "auth"), measured=True):
    def make(rng):
        lag = about(rng, lag_ms)
        keys = (names.LOOP_LAG_MS, names.LOOP_BLOCKING_ACTION, names.LOOP_BLOCKING_STEP)
        facts = dict(zip(keys, (lag, *blocker), strict=False)) if measured else {}
        stacks = {names.PROFILE_STACKS: "ask (a.py:1);(await);(event loop blocked by);f (b.py:2) 9"}
        steps = ("auth", 1), ("search", about(rng, search_ms)), ("decode", 200 + lag, stacks)
        return chain(*steps, attributes=facts)

    return paced(make)


@pytest.mark.parametrize("blocker", [("ask", "auth"), ("export", "render")])
def test_the_step_that_blocks_the_loop_is_named_and_not_its_victim(compare, blocker):
    result = compare(on_loop(0), on_loop(150, blocker=blocker))
    assert root(result) == (blocker[1], "blocked_loop")
    steps = {step["step"]: step for step in result["steps"]}
    assert steps["decode"]["cause"] == "knock_on"
    assert steps[blocker[1]]["stack"]["frames"] == ["f (b.py:2)"]
    assert ("in export" in result["summary"]) == (blocker[0] == "export")


@pytest.mark.parametrize(
    "sides",
    [
        (on_loop(0), on_loop(20, search_ms=300)),
        (on_loop(150, measured=False), on_loop(150, search_ms=200)),
    ],
)
def test_lag_that_is_small_or_only_newly_measured_excuses_nothing(compare, sides):
    assert root(compare(*sides)) == ("search", "slower")


def services(delays, count):
    """web calls orders and stock, and orders calls stock and users. Every call is `HTTP GET`."""
    calls = {"web": ["orders", "stock"], "orders": ["stock", "users"]}

    def served(rng, service, start):
        clock, spans = start + about(rng, 5 + delays.get(service, 0)), []
        resource = {"resource": f'{{"service.name": "{service}"}}'} if service != "web" else {}
        for callee in calls.get(service, []):
            server = served(rng, callee, clock + 1)
            end = server.end + about(rng, 2 + delays.get((service, callee), 0))
            spans.append(span("HTTP GET", clock, clock := end, server, kind=3, **resource))
        return span("ask" if service == "web" else "GET /", start, clock, *spans, **resource)

    return paced(lambda rng: served(rng, "web", 0), count)


@pytest.mark.parametrize("count", [4, 100])
@pytest.mark.parametrize(
    ("delays", "service"),
    [
        ({("web", "stock"): 100, ("orders", "stock"): 100}, "stock"),
        ({("orders", "stock"): 100, ("orders", "users"): 100}, "orders"),
        ({("web", "orders"): 80, ("orders", "stock"): 100, ("orders", "users"): 90}, "orders"),
        ({"users": 100}, "users"),
    ],
)
def test_the_service_that_the_slower_calls_share_is_named(compare, delays, service, count):
    result = compare(services({}, count), services(delays, count))
    assert result["root_cause"]["service"] == service
    assert service in result["summary"] + "".join(result["notes"])


def test_no_service_is_named_where_nothing_changed(compare):
    assert compare(services({}, 12), services({}, 12))["root_cause"] is None


def test_a_callee_that_sends_no_spans_is_named_by_its_address(compare):
    def side(ms):
        def make(rng):
            end = about(rng, ms)
            call = span("GET", 0, end, kind=3, attributes={"server.address": "keys.example"})
            return span("ask", 0, end, call)

        return paced(make)

    result = compare(side(10), side(90))
    assert result["root_cause"]["service"] == result["steps"][0]["spans"][0]["callee"]
    assert "calls to keys.example from shop" in result["summary"]

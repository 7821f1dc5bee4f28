from random import Random

import numpy as np
import pytest

from tailgate_analysis import TailgateError
from tailgate_analysis.whatif import Replay, Study, from_options, rank
from tests.support.spans import span, traffic

CANCELLED = {"tailgate.cancelled": True}


def durations(connection, action="chat", **levers):
    found = Study(connection.traffic(), action).predict(from_options(**levers))
    return found.after.duration.round(3).tolist()


def test_a_parallel_branch_takes_over(read):
    branches = span("embed", 0, 20), span("ann_search", 20, 100), span("keywords", 0, 70)
    store = read(traffic([span("chat", 0, 130, *branches, span("rerank", 100, 130))]))
    assert durations(store, scale="ann_search=0.75") == [110]
    assert durations(store, remove="ann_search") == [100]
    assert durations(store, remove="keywords") == [130]
    assert durations(store, scale="keywords=2") == [170]
    assert durations(store, scale="keywords=2", remove="rerank") == [140]


def test_an_order_that_other_requests_contradict_is_chance(read):
    def chat(keywords):
        steps = span("embed", 0, 20), span("ann_search", 20, 100), span("keywords", 0, keywords)
        return span("chat", 0, 100, *steps)

    store = read(traffic([chat(19), chat(60)]))
    assert durations(store, remove="embed") == [80, 80]


def test_losers_and_background_work_hold_nothing(read):
    race = span("slow", 0, 100.2, attributes=CANCELLED), span("quick", 0, 100)
    store = read(
        traffic([span("race", 0, 101, *race)]),
        traffic(
            span("chat", 0, 100, span("log", 0, end), span("db", 0, 100)) for end in (90, 150, 200)
        ),
    )
    assert durations(store, "race", scale="quick=0.5") == [51]
    assert durations(store, scale="db=0.5") == [50, 50, 50]


def test_work_that_begins_late_in_a_stream_moves_with_it(read):
    steps = span("decode", 0, 1000), span("post_processing", 900, 1050)
    assert durations(read(traffic([span("chat", 0, 1050, *steps)])), scale="decode=0.5") == [600]


def test_a_step_scales_with_those_inside_it_or_alone(read):
    store = read(traffic([span("chat", 0, 110, span("retrieve", 0, 100, span("embed", 0, 60)))]))
    assert durations(store, scale="retrieve=0.5") == [60]
    assert durations(store, scale="retrieve:self=0.5") == [90]
    assert durations(store, remove="other") == [100]


def test_steps_run_together(read):
    tools = [span("tool", 50 + 30 * n, 80 + 30 * n) for n in range(20)]
    first = span("gate", 0, 20, span("auth", 0, 20)), span("embed", 20, 50)
    store = read(traffic([span("chat", 0, 700, *first, *tools, span("rerank", 650, 700))]))
    assert durations(store, parallel="auth,embed") == [680]
    assert durations(store, parallel="tool") == [130]
    assert durations(store, parallel=["tool", "auth,embed"]) == [110]
    with pytest.raises(TailgateError, match="no request runs embed twice"):
        durations(store, parallel="embed")


def test_a_nested_action_is_replayed_alone(read):
    inner = span("search", 10, 60, span("db", 10, 50), attributes={"tailgate.action": "search"})
    store = read(traffic([span("chat", 0, 100, inner, attributes={"tailgate.action": "chat"})]))
    assert durations(store, "search", scale="db=0.5") == [30]
    assert durations(store, scale="search=0.5") == [75]


def test_many_requests_are_replayed_in_stretches(read):
    store = read(traffic(span("chat", 0, 10 + n % 50) for n in range(1000)))
    sample = Replay(store.traffic(), "chat", most=240).sample
    assert len(sample) == 240
    assert np.count_nonzero(np.diff(sample.started_us) > 101_000) == 23


def tangle(random, depth, start=0):
    """Spans that overlap, tie, stick out of their parents and take no time."""
    streamed = {"tailgate.llm": True, "tailgate.llm.first_token_ms": 3}
    for _ in range(random.randrange(5) if depth else 0):
        name, at = random.choice(["a", "b", "queue", "decode"]), start + random.randrange(-2, 30)
        below, attributes = tangle(random, depth - 1, at), random.choice([{}, CANCELLED, streamed])
        yield span(name, at, at + random.randrange(30), *below, attributes=attributes)


def test_any_trace_is_given_back_and_survives_every_lever(read):
    random = Random(7)
    store = read(traffic(span("chat", 0, 50, *tangle(random, 3)) for _ in range(300)))
    study = Study(store.traffic(), "chat")
    same = study.predict([])
    np.testing.assert_array_equal(same.after.duration, same.before.duration)
    np.testing.assert_array_equal(same.after.ttft, same.before.ttft)
    assert study.predict(from_options(scale="other=2")).after.duration.mean() > 50
    together = study.predict(from_options(parallel=["a,b", "decode", "b"], remove="queue"))
    assert 0 < together.after.duration.mean() < 50
    assert together.after.duration.min() >= 0
    assert rank(study).levers

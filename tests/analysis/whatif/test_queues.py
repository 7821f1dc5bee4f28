import heapq
import time

import numpy as np
import pytest

from tailgate_analysis import TailgateError
from tailgate_analysis.whatif import Study, from_options
from tests.support.spans import rows, span, table

COUNT = 400
ACTIONS = np.where(np.arange(COUNT) % 4, "chat", "batch")


def simulate(slots=2, load=1, speed=1, processes=1, shuffled=False):
    """Each request's arrival, wait and work; every fourth is of another action."""
    random = np.random.default_rng(1)
    arrivals = random.exponential(80 / processes, COUNT).cumsum() / load
    work = random.uniform(50, 150, COUNT) * np.where(ACTIONS == "chat", speed, 1)
    free, waits = np.zeros((processes, slots)), np.zeros(COUNT)
    for n, at in enumerate(arrivals):
        own = free[n % processes]
        waits[n] = max(own.min() - at, 0)
        own[own.argmin()] = at + waits[n] + work[n]
    return arrivals, random.permutation(waits) if shuffled else waits, work


def study(read, senders=1, **system):
    began, traces = time.time() * 1000 - 600_000, []
    for n, (at, wait, work) in enumerate(zip(*simulate(**system), strict=True)):
        done = wait + work
        steps = span("queue", 0, wait), span("model", wait, done), span("render", done, done + 30)
        root, resource = span(ACTIONS[n], 0, done + 30, *steps), {"process.pid": n % senders}
        traces.append(rows(root, at_ms=began + at, resource=resource))
    return Study(read(table(*traces)).traffic(), "chat")


@pytest.mark.parametrize(("senders", "processes"), [(1, 1), (3, 3), (3, 1)])
def test_a_queue_is_run_again_with_every_action_in_it(read, senders, processes):
    recorded = study(read, senders, processes=processes)
    for levers, change in (
        ({"slots": "+1"}, {"slots": 3}),
        ({"slots": "queue=5", "load": 2}, {"slots": 5, "load": 2}),
        ({"load": 1.2}, {"load": 1.2}),
        ({"scale": "model=0.5"}, {"speed": 0.5}),
    ):
        found = recorded.predict(from_options(**levers))
        _, waits, work = simulate(processes=processes, **change)
        assert found.after.duration == pytest.approx(
            (waits + work + 30)[ACTIONS == "chat"], abs=0.1
        )
        assert found.queues[0].slots == 2
    assert not recorded.predict(from_options(remove="render")).queues


def test_a_queue_that_overflows_has_no_percentile(read):
    found = study(read).predict(from_options(load=3))
    assert found.as_row()["predicted_ms"] is None
    assert "waits would grow without limit" in found.summary


def test_waits_that_slots_do_not_explain_are_left_out(read):
    recorded = study(read, shuffled=True)
    found = recorded.predict(from_options(scale="model=0.5"))
    assert not found.queues
    assert found.notes[0].startswith("The knock-on in queue is left out")
    with pytest.raises(TailgateError, match="cannot tell what --load 2 does"):
        recorded.predict(from_options(load=2))


def agents(slots):
    """Each takes a slot for a model call, runs a tool without one, and does both again."""
    random = np.random.default_rng(2)
    arrivals = random.exponential(150, COUNT).cumsum()
    due, free = [(at, n, 0) for n, at in enumerate(arrivals)], [0.0] * slots
    steps, work = [[] for _ in arrivals], random.uniform(50, 150, (COUNT, 2))
    while due:
        at, n, turn = heapq.heappop(due)
        granted = max(free[0], at)
        heapq.heapreplace(free, done := granted + work[n, turn])
        asked, given, ended = (moment - arrivals[n] for moment in (at, granted, done))
        waiting = span("acquire", asked, given, span("queue", asked, given))
        steps[n] += [waiting, span("model", given, ended), span("tool", ended, ended + 40)]
        if not turn:
            heapq.heappush(due, (done + 40, n, 1))
    return arrivals, [span("agent", 0, own[-1].end, *own) for own in steps]


@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 2)])
def test_a_request_may_queue_twice(read, before, after):
    began = time.time() * 1000 - 600_000
    traces = (rows(root, at_ms=began + at) for at, root in zip(*agents(before), strict=True))
    found = read(table(*traces)).whatif("agent", {"slots": after})
    real = np.quantile([root.end for root in agents(after)[1]], 0.95, method="inverted_cdf")
    assert found["predicted_ms"].item() == pytest.approx(real, rel=0.02)
